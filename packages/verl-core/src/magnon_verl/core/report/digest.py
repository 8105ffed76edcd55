"""Reads a run once, and keeps what the report needs: counts, and a few answers."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeVar

from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Tags, TaskRow
from magnon_verl.core.protocol.run_hook import RunInfo
from magnon_verl.core.report.rechecks import Findings, read_findings
from magnon_verl.core.runs import RunDirectory, SampleRecord, StepMetrics, Summary
from magnon_verl.core.runs.records import HELD_OUT, TRAIN

T = TypeVar("T")

FORMAT = "format"

_PER_REASON = 3
_MOST_REASONS = 12
_LARGEST = 1e100


@dataclass
class Tally:
    """Counts over the training samples of one step, or of several."""

    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By status and reason."""
    truncated: int = 0
    paid: int = 0
    """Answers that earned something."""
    paid_for_format: int = 0
    """Those whose only component above 0 is the format."""
    groups: Counter[str] = field(default_factory=Counter)
    """Groups of two or more, as `varied`, `all_pass` or `all_fail`."""
    identical_groups: int = 0

    @property
    def samples(self) -> int:
        """How many answers there were."""
        return self.outcomes.total()

    @property
    def judged(self) -> int:
        """Those that got a score."""
        return self.samples - self.reasons("error").total()

    @property
    def pass_rate(self) -> float:
        """Among those that got a score."""
        return self.reasons("pass").total() / max(self.judged, 1)

    def reasons(self, status: str) -> Counter[str]:
        """The reasons given with one status."""
        return Counter({why: n for (its, why), n in self.outcomes.items() if its == status})

    @staticmethod
    def of(tallies: Iterable["Tally"]) -> "Tally":
        """Their sum."""
        total = Tally()
        for tally in tallies:
            for name, value in vars(tally).items():
                setattr(total, name, getattr(total, name) + value)
        return total


@dataclass(frozen=True)
class Answer:
    """A sample to show, with its task if the run still has it."""

    sample: SampleRecord
    task: TaskRow | None
    split: str = TRAIN


@dataclass
class TaskCounts:
    """The samples of each task, without the errors, and how many of them passed."""

    samples: Counter[str] = field(default_factory=Counter)
    passes: Counter[str] = field(default_factory=Counter)

    def add(self, samples: Sequence[SampleRecord]) -> None:
        """Count these too."""
        self.samples.update(s.task_id for s in samples if s.status != "error")
        self.passes.update(s.task_id for s in samples if s.status == "pass")

    @staticmethod
    def of(parts: Iterable["TaskCounts"]) -> "TaskCounts":
        """Their sum."""
        total = TaskCounts()
        for part in parts:
            total.samples.update(part.samples)
            total.passes.update(part.passes)
        return total


@dataclass
class Digest:
    """A run, in a size that does not depend on how long its answers were."""

    info: RunInfo
    summary: Summary
    metrics: list[StepMetrics] = field(default_factory=list)
    steps: dict[int, Tally] = field(default_factory=dict)
    attempts: Counter[str] = field(default_factory=Counter)
    """By task, without errors."""
    passes: Counter[str] = field(default_factory=Counter)
    answers: dict[str, list[Answer]] = field(default_factory=dict)
    """By the heading to show them under."""
    damage: list[str] = field(default_factory=list)
    """What could not be read."""
    tasks: dict[str, dict[str, TaskRow]] = field(default_factory=dict)
    """By split and id, without their payloads."""
    by_task: dict[str, dict[int, TaskCounts]] = field(default_factory=dict)
    """By split and step."""
    rechecks: list[Findings] = field(default_factory=list)

    @property
    def tags(self) -> dict[str, dict[str, Tags]]:
        """By split and task."""
        return {
            split: {id: row.tags for id, row in rows.items()} for split, rows in self.tasks.items()
        }

    @property
    def recent(self) -> dict[int, Tally]:
        """The later half of the steps, where a run that is stuck shows why."""
        steps = sorted(self.steps)
        return {step: self.steps[step] for step in steps[len(steps) // 2 :]}

    def setting(self, key: str) -> Any:
        """A value of the recipe by its dotted name, or None."""
        value: Any = self.info.recipe
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def curve(self, name: str) -> list[tuple[int, float]]:
        """One metric, at the steps that have it."""
        return [(line.step, line.metrics[name]) for line in self.metrics if name in line.metrics]


def digest_run(
    run: RunDirectory, offer: Callable[[str, SampleRecord], None] | None = None
) -> Digest:
    """Read a live, finished or crashed run. A damaged file is read as far as it goes.

    `offer` is called with each sample's split and the sample, which saves reading them again.
    """
    digest = Digest(run.info(), Summary(status="running" if run.is_live() else "failed"))
    digest.metrics = [_finite(line) for line in _until_damaged(run.metrics(), digest)]
    try:
        digest.summary = run.summary()
    except InputError:
        digest.damage.append(f"{run.summary_file.name} is missing or cannot be read.")
        steps = {"steps": len(digest.metrics), "max_steps": digest.setting("training.max_steps")}
        digest.summary = digest.summary.model_copy(update=steps)
    digest.rechecks = read_findings(run.path, digest.damage)
    first: list[SampleRecord] = []
    by_reason: dict[str, deque[SampleRecord]] = defaultdict(lambda: deque(maxlen=_PER_REASON))
    for step, samples in _by_step(run, TRAIN, digest, offer):
        digest.steps[step] = Tally.of([digest.steps.get(step, Tally()), _tally(samples)])
        first = first or _assorted(samples)
        for sample in _assorted(samples):
            by_reason[sample.reason].append(sample)
    whole = TaskCounts.of(digest.by_task[TRAIN].values())
    digest.attempts, digest.passes = whole.samples, whole.passes
    kept = [sample for samples in by_reason.values() for sample in reversed(samples)]
    shown = {"Latest training answers, by reason": (TRAIN, _assorted(kept))}
    for split in run.splits()[1:]:
        heading = "Latest held-out answers" if split == HELD_OUT else f"Latest answers on {split}"
        for _, samples in _by_step(run, split, digest, offer):
            shown[heading] = split, _assorted(samples)
    shown["First step"] = TRAIN, first if len(digest.steps) > 1 else []
    for heading, (split, samples) in shown.items():
        if samples:
            tasks = digest.tasks[split]
            digest.answers[heading] = [Answer(s, tasks.get(s.task_id), split) for s in samples]
    return digest


def _by_step(
    run: RunDirectory, split: str, digest: Digest, offer: Callable[[str, SampleRecord], None] | None
) -> Iterator[tuple[int, list[SampleRecord]]]:
    """A split's samples. Its tasks, and the counts for each, go into the digest on the way."""
    file = run.tasks_file(split)
    rows = _until_damaged(read_tasks(file), digest) if file.is_file() else ()
    light: dict[str, object] = {"task": {}, "solution": None}
    digest.tasks[split] = {row.id: row.model_copy(update=light) for _, row in rows}
    counts = digest.by_task[split] = defaultdict(TaskCounts)
    records = run.samples() if split == TRAIN else run.validation_samples(split)
    for step, found in groupby(_until_damaged(records, digest), lambda sample: sample.step):
        samples = list(found)
        counts[step].add(samples)
        if offer:
            for sample in samples:
                offer(split, sample)
        yield step, samples


def _finite(line: StepMetrics) -> StepMetrics:
    """Without the values that no axis can hold."""
    kept = {name: value for name, value in line.metrics.items() if abs(value) < _LARGEST}
    return line.model_copy(update={"metrics": kept})


def _tally(samples: Sequence[SampleRecord]) -> Tally:
    tally = Tally(outcomes=Counter((sample.status, sample.reason) for sample in samples))
    groups: dict[str, list[SampleRecord]] = defaultdict(list)
    for sample in samples:
        tally.truncated += sample.finish_reason == "length"
        if sample.score:
            earned = {name.partition("/")[0] for name, score in sample.components.items() if score}
            tally.paid += 1
            tally.paid_for_format += earned == {FORMAT} and sample.status != "pass"
        if sample.reward is not None:
            groups[sample.group].append(sample)
    for group in groups.values():
        if len(group) > 1:
            varied = len({round(sample.reward or 0, 6) for sample in group}) > 1
            flat = "all_pass" if group[0].status == "pass" else "all_fail"
            tally.groups["varied" if varied else flat] += 1
            tally.identical_groups += len({sample.response for sample in group}) == 1
    return tally


def _assorted(samples: Sequence[SampleRecord]) -> list[SampleRecord]:
    """A few for each of the commonest reasons, from different tasks."""
    by_reason: dict[str, dict[str, SampleRecord]] = defaultdict(dict)
    for sample in samples:
        if len(by_reason[sample.reason]) < _PER_REASON:
            by_reason[sample.reason].setdefault(sample.task_id, sample)
    common = Counter(sample.reason for sample in samples).most_common(_MOST_REASONS)
    return [sample for reason, _ in common for sample in by_reason[reason].values()]


def _until_damaged(records: Iterator[T], digest: Digest) -> Iterator[T]:
    try:
        yield from records
    except (InputError, OSError) as error:
        digest.damage.append(str(error).replace(f"{digest.info.directory}/", ""))
