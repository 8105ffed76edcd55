"""Moved to `magnon_verl.core.trainer.rollout.episodes`."""

from magnon_verl.core.trainer.rollout.episodes import *
