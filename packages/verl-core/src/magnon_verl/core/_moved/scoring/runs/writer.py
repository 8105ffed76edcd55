"""Moved to `magnon_verl.core.runs.writer`."""

from magnon_verl.core.runs.writer import *
