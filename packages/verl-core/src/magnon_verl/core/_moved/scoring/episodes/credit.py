"""Moved to `magnon_verl.core.episodes.credit`."""

from magnon_verl.core.episodes.credit import *
