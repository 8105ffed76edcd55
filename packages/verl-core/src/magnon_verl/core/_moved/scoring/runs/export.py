"""Moved to `magnon_verl.core.runs.export`."""

from magnon_verl.core.runs.export import *
