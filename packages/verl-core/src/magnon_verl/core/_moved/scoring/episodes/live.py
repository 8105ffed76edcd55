"""Moved to `magnon_verl.core.episodes.live`."""

from magnon_verl.core.episodes.live import *
