"""Moved to `magnon_verl.core.data.audit`."""

from magnon_verl.core.data.audit import *
