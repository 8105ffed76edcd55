"""Moved to `magnon_verl.core.trainer.verl.agent_loop_manager`."""

from magnon_verl.core.trainer.verl.agent_loop_manager import *
