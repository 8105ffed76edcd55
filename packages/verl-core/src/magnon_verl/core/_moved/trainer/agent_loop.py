"""Moved to `magnon_verl.core.trainer.rollout.agent_loop`."""

from magnon_verl.core.trainer.rollout.agent_loop import *
