"""Moved to `magnon_verl.core.runs.directory`."""

from magnon_verl.core.runs.directory import *
