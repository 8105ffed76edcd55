"""Moved to `magnon_verl.core.trainer.rollout.dataset`."""

from magnon_verl.core.trainer.rollout.dataset import *
