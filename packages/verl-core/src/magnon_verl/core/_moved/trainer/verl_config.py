"""Moved to `magnon_verl.core.trainer.launch.verl_config`."""

from magnon_verl.core.trainer.launch.verl_config import *
