"""Moved to `magnon_verl.core.trainer.rollout.sample_buffer`."""

from magnon_verl.core.trainer.rollout.sample_buffer import *
from magnon_verl.core.trainer.rollout.sample_buffer import SampleBuffer as Ledger
