"""Moved to `magnon_verl.core.trainer.rollout.training_data`."""

from magnon_verl.core.trainer.rollout.training_data import *
from magnon_verl.core.trainer.rollout.training_data import stage_training_data as stage_material
