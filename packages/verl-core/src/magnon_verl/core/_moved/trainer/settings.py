"""Moved to `magnon_verl.core.trainer.rollout.settings`."""

from magnon_verl.core.trainer.rollout.settings import *
