"""Moved to `magnon_verl.core.trainer.verl.warm_start`."""

from magnon_verl.core.trainer.verl.warm_start import *
