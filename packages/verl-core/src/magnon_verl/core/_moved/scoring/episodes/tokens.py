"""Moved to `magnon_verl.core.episodes.tokens`."""

from magnon_verl.core.episodes.tokens import *
