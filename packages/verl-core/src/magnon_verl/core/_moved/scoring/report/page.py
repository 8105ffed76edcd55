"""Moved to `magnon_verl.core.report.page`."""

from magnon_verl.core.report.page import *
