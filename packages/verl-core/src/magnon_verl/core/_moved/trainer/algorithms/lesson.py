"""Moved to `magnon_verl.core.trainer.losses.auxiliary_batch`."""

from magnon_verl.core.trainer.losses.auxiliary_batch import *
from magnon_verl.core.trainer.losses.auxiliary_batch import AUXILIARY_BATCH as LESSON
from magnon_verl.core.trainer.losses.auxiliary_batch import AuxiliaryBatch as Lesson
