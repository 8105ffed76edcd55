"""Moved to `magnon_verl.core.evaluation.server`."""

from magnon_verl.core.evaluation.server import *
