"""Moved to `magnon_verl.core.trainer.verl.critic`."""

from magnon_verl.core.trainer.verl.critic import *
