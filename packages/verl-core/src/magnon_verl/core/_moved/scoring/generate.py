"""Moved to `magnon_verl.core.data.generate`."""

from magnon_verl.core.data.generate import *
