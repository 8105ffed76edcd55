"""Moved to `magnon_verl.core.data.preferences`."""

from magnon_verl.core.data.preferences import *
