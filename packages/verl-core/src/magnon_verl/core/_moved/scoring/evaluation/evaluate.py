"""Moved to `magnon_verl.core.evaluation.evaluate`."""

from magnon_verl.core.evaluation.evaluate import *
