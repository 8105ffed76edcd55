"""Moved to `magnon_verl.core.evaluation.selection`."""

from magnon_verl.core.evaluation.selection import *
