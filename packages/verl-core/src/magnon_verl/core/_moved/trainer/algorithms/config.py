"""Moved to `magnon_verl.core.trainer.launch.algorithm_config`."""

from magnon_verl.core.trainer.launch.algorithm_config import *
