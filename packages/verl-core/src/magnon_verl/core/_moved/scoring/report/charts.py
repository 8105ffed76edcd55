"""Moved to `magnon_verl.core.report.charts`."""

from magnon_verl.core.report.charts import *
