"""Moved to `magnon_verl.core.trainer.launch.run_spec`."""

from magnon_verl.core.trainer.launch.run_spec import *
from magnon_verl.core.trainer.launch.run_spec import RunSpec as Order
