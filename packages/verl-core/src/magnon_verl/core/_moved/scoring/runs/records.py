"""Moved to `magnon_verl.core.runs.records`."""

from magnon_verl.core.runs.records import *
