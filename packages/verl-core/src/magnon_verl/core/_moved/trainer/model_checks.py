"""Moved to `magnon_verl.core.trainer.launch.model_checks`."""

from magnon_verl.core.trainer.launch.model_checks import *
