"""Moved to `magnon_verl.core.evaluation.policy`."""

from magnon_verl.core.evaluation.policy import *
