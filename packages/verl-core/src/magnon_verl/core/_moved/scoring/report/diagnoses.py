"""Moved to `magnon_verl.core.report.diagnoses`."""

from magnon_verl.core.report.diagnoses import *
