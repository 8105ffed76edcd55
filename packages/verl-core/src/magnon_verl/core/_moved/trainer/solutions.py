"""Moved to `magnon_verl.core.trainer.rollout.solutions`."""

from magnon_verl.core.trainer.rollout.solutions import *
