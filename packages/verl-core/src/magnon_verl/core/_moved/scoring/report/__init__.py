"""Moved to `magnon_verl.core.report`."""

from magnon_verl.core.report import *
