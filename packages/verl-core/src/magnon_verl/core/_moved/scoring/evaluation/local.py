"""Moved to `magnon_verl.core.evaluation.local`."""

from magnon_verl.core.evaluation.local import *
