"""Moved to `magnon_verl.core.trainer.verl.engine`."""

from magnon_verl.core.trainer.verl.engine import *
