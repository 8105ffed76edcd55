"""Moved to `magnon_verl.core.trainer.verl.lora`."""

from magnon_verl.core.trainer.verl.lora import *
