"""Moved to `magnon_verl.core.trainer.rollout.prompts`."""

from magnon_verl.core.trainer.rollout.prompts import *
