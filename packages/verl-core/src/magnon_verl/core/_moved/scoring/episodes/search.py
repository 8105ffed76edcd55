"""Moved to `magnon_verl.core.episodes.search`."""

from magnon_verl.core.episodes.search import *
