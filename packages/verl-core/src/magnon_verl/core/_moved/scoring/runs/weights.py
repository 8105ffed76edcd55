"""Moved to `magnon_verl.core.runs.weights`."""

from magnon_verl.core.runs.weights import *
