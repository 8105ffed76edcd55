"""Moved to `magnon_verl.core.episodes`."""

from magnon_verl.core.episodes import *
