"""Moved to `magnon_verl.core.evaluation`."""

from magnon_verl.core.evaluation import *
