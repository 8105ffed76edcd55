"""The run directory: all that a training run leaves behind."""

from magnon_verl.core.runs.directory import RunDirectory
from magnon_verl.core.runs.records import SampleRecord, StepMetrics, Summary, Validation
from magnon_verl.core.runs.writer import RunWriter

__all__ = ["RunDirectory", "RunWriter", "SampleRecord", "StepMetrics", "Summary", "Validation"]
