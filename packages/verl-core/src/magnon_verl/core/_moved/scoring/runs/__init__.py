"""Moved to `magnon_verl.core.runs`."""

from magnon_verl.core.runs import *
