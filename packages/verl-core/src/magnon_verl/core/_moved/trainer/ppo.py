"""Moved to `magnon_verl.core.trainer.verl.trainer`."""

from magnon_verl.core.trainer.verl.trainer import *
from magnon_verl.core.trainer.verl.trainer import RunRecorder as Recording
