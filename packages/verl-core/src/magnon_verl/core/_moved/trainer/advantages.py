"""Moved to `magnon_verl.core.trainer.verl.advantages`."""

from magnon_verl.core.trainer.verl.advantages import *
