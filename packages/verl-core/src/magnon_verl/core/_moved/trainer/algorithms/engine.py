"""Moved to `magnon_verl.core.trainer.verl.auxiliary_losses`."""

from magnon_verl.core.trainer.verl.auxiliary_losses import *
from magnon_verl.core.trainer.verl.auxiliary_losses import AuxiliaryLosses as Learning
