"""Moved to `magnon_verl.core.trainer.losses.hints`."""

from magnon_verl.core.trainer.losses.hints import *
