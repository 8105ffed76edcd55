"""Moved to `magnon_verl.core.trainer.losses.planner`."""

from magnon_verl.core.trainer.losses.planner import *
