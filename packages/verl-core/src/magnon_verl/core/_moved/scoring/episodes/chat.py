"""Moved to `magnon_verl.core.episodes.chat`."""

from magnon_verl.core.episodes.chat import *
