"""Moved to `magnon_verl.core.trainer.launch.session`."""

from magnon_verl.core.trainer.launch.session import *
