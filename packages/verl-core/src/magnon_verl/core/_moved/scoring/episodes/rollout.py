"""Moved to `magnon_verl.core.episodes.rollout`."""

from magnon_verl.core.episodes.rollout import *
