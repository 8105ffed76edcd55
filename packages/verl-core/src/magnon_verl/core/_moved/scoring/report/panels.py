"""Moved to `magnon_verl.core.report.panels`."""

from magnon_verl.core.report.panels import *
