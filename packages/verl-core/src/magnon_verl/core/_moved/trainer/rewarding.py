"""Moved to `magnon_verl.core.trainer.rollout.context`."""

from magnon_verl.core.trainer.rollout.context import *
from magnon_verl.core.trainer.rollout.context import RolloutContext as Rewarding
