"""Moved to `magnon_verl.core.data.overlap`."""

from magnon_verl.core.data.overlap import *
