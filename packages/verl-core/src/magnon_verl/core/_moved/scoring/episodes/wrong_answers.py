"""Moved to `magnon_verl.core.data.wrong_episodes`."""

from magnon_verl.core.data.wrong_episodes import *
