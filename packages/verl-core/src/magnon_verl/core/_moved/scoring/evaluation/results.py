"""Moved to `magnon_verl.core.evaluation.results`."""

from magnon_verl.core.evaluation.results import *
