"""Moved to `magnon_verl.core.recipes`."""

from magnon_verl.core.recipes import *
