"""Moved to `magnon_verl.core.trainer.verl.algorithms`."""

from magnon_verl.core.trainer.verl.algorithms import *
from magnon_verl.core.trainer.verl.algorithms import WithAuxiliaryLosses as Teaching
