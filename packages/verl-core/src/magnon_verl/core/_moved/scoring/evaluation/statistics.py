"""Moved to `magnon_verl.core.evaluation.statistics`."""

from magnon_verl.core.evaluation.statistics import *
