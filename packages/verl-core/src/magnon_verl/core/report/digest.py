"""Reads a run once, and keeps what the report needs: counts, and a few answers."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeVar

from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.run_hook import RunInfo
from magnon_verl.core.runs import RunDirectory, SampleRecord, StepMetrics, Summary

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


def digest_run(run: RunDirectory) -> Digest:
    """Read a live, finished or crashed run. A damaged file is read as far as it goes."""
    digest = Digest(run.info(), Summary(status="running" if run.is_live() else "failed"))
    digest.metrics = [_finite(line) for line in _until_damaged(run.metrics(), digest)]
    try:
        digest.summary = run.summary()
    except InputError:
        digest.damage.append(f"{run.summary_file.name} is missing or cannot be read.")
        steps = {"steps": len(digest.metrics), "max_steps": digest.setting("training.max_steps")}
        digest.summary = digest.summary.model_copy(update=steps)
    first: list[SampleRecord] = []
    latest: list[SampleRecord] = []
    by_reason: dict[str, deque[SampleRecord]] = defaultdict(lambda: deque(maxlen=_PER_REASON))
    for step, found in groupby(_until_damaged(run.samples(), digest), lambda sample: sample.step):
        samples = list(found)
        digest.steps[step] = Tally.of([digest.steps.get(step, Tally()), _tally(samples)])
        digest.attempts.update(s.task_id for s in samples if s.status != "error")
        digest.passes.update(s.task_id for s in samples if s.status == "pass")
        first = first or _assorted(samples)
        for sample in _assorted(samples):
            by_reason[sample.reason].append(sample)
    for _, found in groupby(_until_damaged(run.validation_samples(), digest), lambda s: s.step):
        latest = _assorted(list(found))
    kept = [sample for samples in by_reason.values() for sample in reversed(samples)]
    shown = {
        "Latest training answers, by reason": ("train", _assorted(kept)),
        "Latest held-out answers": ("test", latest),
        "First step": ("train", first if len(digest.steps) > 1 else []),
    }
    wanted = {sample.task_id for _, samples in shown.values() for sample in samples}
    tasks = {split: _tasks(run, split, wanted, digest) for split in ("train", "test")}
    for heading, (split, samples) in shown.items():
        if samples:
            digest.answers[heading] = [Answer(s, tasks[split].get(s.task_id)) for s in samples]
    return digest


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


def _tasks(run: RunDirectory, split: str, wanted: set[str], digest: Digest) -> dict[str, TaskRow]:
    file = run.data_folder / f"{split}.jsonl"
    rows = _until_damaged(read_tasks(file), digest) if wanted and file.is_file() else ()
    return {row.id: row for _, row in rows if row.id in wanted}


def _until_damaged(records: Iterator[T], digest: Digest) -> Iterator[T]:
    try:
        yield from records
    except (InputError, OSError) as error:
        digest.damage.append(str(error).replace(f"{digest.info.directory}/", ""))
