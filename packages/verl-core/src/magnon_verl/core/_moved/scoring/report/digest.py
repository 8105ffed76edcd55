"""Moved to `magnon_verl.core.report.digest`."""

from magnon_verl.core.report.digest import *
