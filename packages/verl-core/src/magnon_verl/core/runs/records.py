"""What the files of a run directory hold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from magnon_verl.core.protocol.run_hook import Checkpoint, RunEnd, RunFact, RunInfo, RunStatus
from magnon_verl.core.protocol.verdict import Verdict

RUN_FORMAT = 1

TRAIN, HELD_OUT = "train", "test"
"""The run's own splits. Each of the recipe's `validation.sets` is a further one."""
DURING_TRAINING = "training"
"""The name under which the recipe's `recheck` keeps its findings."""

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


class Recheck(Verdict):
    """A line of a file in `rechecks/`: a stricter judge's verdict on an answer that had passed.

    A `fail` overturns the pass. A `timeout` or an `error` leaves it undecided.
    """

    step: int
    task_id: str
    response: str | tuple[str, ...]
    split: str = TRAIN


class StepMetrics(RunFact):
    """A line of `metrics.jsonl`: VeRL's metrics for a step, and ours under `reward/`."""

    step: int
    time: float
    """When the step ended, in seconds since 1970."""
    metrics: dict[str, float]


class Validation(RunFact):
    """The answers to one set of tasks after a step. An `error` counts as not passed."""

    step: int
    pass_rate: float
    tasks: int
    reasons: dict[str, int] = Field(default_factory=dict)
    pass_at_k: dict[int, float] = Field(default_factory=dict, exclude_if=lambda found: not found)
    """Empty with one answer to each task."""
    by_tag: dict[str, dict[str, float]] = Field(
        default_factory=dict, exclude_if=lambda found: not found
    )
    """The pass rate for each value of the tags that have a few values."""

    @classmethod
    def of(cls, step: int, samples: Sequence[SampleRecord]) -> Self:
        """The figures that need nothing but the samples."""
        return cls(
            step=step,
            pass_rate=sum(sample.status == "pass" for sample in samples) / len(samples),
            tasks=len({sample.task_id for sample in samples}),
            reasons=dict(Counter(sample.reason for sample in samples).most_common()),
        )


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
    sets: dict[str, tuple[Validation, ...]] = Field(
        default_factory=dict, exclude_if=lambda found: not found
    )
    """As `validation`, for each of the recipe's `validation.sets`."""
    stopped_early: str | None = Field(default=None, exclude_if=lambda why: why is None)
    """Why the run ended before `max_steps`, if it chose to."""

    def history(self, split: str = HELD_OUT) -> tuple[Validation, ...]:
        """The validations on the held-out tasks, or on a named set."""
        return self.validation if split == HELD_OUT else self.sets.get(split, ())


class Event(RunFact):
    """A line of `events.jsonl`: one call to the run hooks."""

    kind: Literal["start", "checkpoint_saved", "checkpoint_deleted", "finish"]
    run: RunInfo | None = Field(default=None, exclude_if=lambda run: run is None)
    checkpoint: Checkpoint | None = Field(default=None, exclude_if=lambda found: found is None)
    end: RunEnd | None = Field(default=None, exclude_if=lambda end: end is None)


def validation_sampling(recipe: Mapping[str, Any]) -> tuple[int, float]:
    """The answers to each task, and their temperature, in the validations of a stored recipe."""
    options = recipe.get("validation", {})
    samples, temperature = options.get("samples", 1), options.get("temperature")
    if temperature is None:
        temperature = recipe["training"]["temperature"] if samples > 1 else 0
    return samples, float(temperature)
