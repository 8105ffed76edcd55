"""What the files of a run directory hold."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from magnon_verl.core.protocol.run_hook import Checkpoint, RunEnd, RunFact, RunInfo, RunStatus
from magnon_verl.core.protocol.verdict import Verdict

RUN_FORMAT = 1

FinishReason = Literal["stop", "length"]


class SampleRecord(Verdict):
    """A line of `rewards.jsonl` or `validation.jsonl`: one answer, and the verdict on it."""

    step: int
    group: str
    task_id: str
    response: str | tuple[str, ...]
    finish_reason: FinishReason
    reward: float | None
    """What training used, after the truncation policy. None if it was left out of its group."""
    tokens: int = 0


class StepMetrics(RunFact):
    """A line of `metrics.jsonl`: VeRL's metrics for a step, and ours under `reward/`."""

    step: int
    time: float
    """When the step ended, in seconds since 1970."""
    metrics: dict[str, float]


class Validation(RunFact):
    """Greedy answers to the held-out tasks. An `error` counts as not passed."""

    step: int
    pass_rate: float
    tasks: int
    reasons: dict[str, int] = Field(default_factory=dict)


class Summary(RunFact):
    """`summary.json`."""

    format_version: int = RUN_FORMAT
    status: RunStatus
    steps: int = 0
    max_steps: int = 0
    validation: tuple[Validation, ...] = ()
    error: str | None = None
    model: Path | None = None
    """A Hugging Face folder with the final weights, once the run has succeeded."""


class Event(RunFact):
    """A line of `events.jsonl`: one call to the run hooks."""

    kind: Literal["start", "checkpoint_saved", "checkpoint_deleted", "finish"]
    run: RunInfo | None = Field(default=None, exclude_if=lambda run: run is None)
    checkpoint: Checkpoint | None = Field(default=None, exclude_if=lambda found: found is None)
    end: RunEnd | None = Field(default=None, exclude_if=lambda end: end is None)
