"""An evaluation's folder: `eval.json`, `results.jsonl` and `summary.json`."""

import fcntl
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from statistics import fmean
from typing import Self

from pydantic import BaseModel, Field, JsonValue, ValidationError

from magnon_verl.core.evaluation.statistics import interval, pass_at_k
from magnon_verl.core.machinery.readers import read_records, read_text
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError, explain
from magnon_verl.core.protocol.rows import Message, TaskRow
from magnon_verl.core.protocol.verdict import Status

EVAL_FORMAT = 1
RESULTS = "results.jsonl"


class Result(BaseModel, frozen=True):
    """One sample: its verdict, and the transcript. `score --tasks` can score it again."""

    id: str
    task_id: str
    task_digest: str
    sample: int
    status: Status
    score: float | None
    reason: str
    feedback: str = ""
    components: dict[str, float | None] = {}
    response: str | tuple[str, ...]
    finish_reason: str = "stop"
    step_rewards: tuple[float, ...] = ()
    policy_calls: int = 1
    searched: bool = False
    """True for the result of a tree search, which is no sample of the model."""
    messages: tuple[Message, ...] = ()


class Estimate(BaseModel, frozen=True):
    """A mean over tasks, with its 95% interval."""

    value: float
    low: float
    high: float


class Summary(BaseModel, frozen=True):
    """An evaluation's figures. An `error` counts as not passed, and is left out of the means."""

    format_version: int = EVAL_FORMAT
    tasks: int
    samples: int
    searched: bool
    pass_at_k: dict[int, Estimate]
    mean_score: float | None
    components: dict[str, float]
    statuses: dict[str, int]
    reasons: dict[str, int]
    truncated: int
    mean_policy_calls: float


class _Manifest(BaseModel, frozen=True):
    format_version: int = Field(default=EVAL_FORMAT, ge=1, le=EVAL_FORMAT)
    setup: dict[str, JsonValue]


def digest(row: TaskRow) -> str:
    """Changes with anything in a row that the model sees or the verdict depends on."""
    fields = row.model_dump(mode="json", exclude={"solution", "format_version"})
    return sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]


def read_results(path: Path) -> Iterator[Result]:
    """The results in an evaluation's folder, or in a file of them."""
    for record in read_records(path / RESULTS if path.is_dir() else path):
        yield record.parse(Result)


class ResultFolder:
    """Takes results as they come. It goes on from those it has, if their setup was the same."""

    def __init__(self, path: Path, setup: Mapping[str, JsonValue]) -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
        try:
            self._claim(setup)
        except BaseException:
            os.close(self._lock)
            raise

    def resume(self, rows: Sequence[TaskRow]) -> set[tuple[str, int]]:
        """The task and number of each finished sample. Errors are dropped, to be tried again."""
        digests = {row.id: digest(row) for row in rows}
        done = set()
        with replacing(self.path / RESULTS) as kept:
            for result in self.results():
                if digests.get(result.task_id, result.task_digest) != result.task_digest:
                    raise InputError(
                        f"The task {result.task_id!r} has changed since the results in "
                        f"{self.path} were made. Choose another folder."
                    )
                if result.status != "error":
                    done.add((result.task_id, result.sample))
                    kept.write(result.model_dump_json() + "\n")
        return done

    def results(self) -> Iterator[Result]:
        """Those written so far. A last line that a crash cut short is not one."""
        file = self.path / RESULTS
        if not file.exists():
            return
        with file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        yield Result.model_validate_json(line)
                except ValidationError as error:
                    if line.endswith(b"\n"):
                        raise InputError(f"{file}:{number}: {explain(error)}") from None

    def add(self, result: Result) -> None:
        """Append one result."""
        with (self.path / RESULTS).open("a", encoding="utf-8") as file:
            file.write(result.model_dump_json() + "\n")

    def finish(self, summary: Summary) -> None:
        """Write the figures."""
        with replacing(self.path / "summary.json") as file:
            file.write(summary.model_dump_json(indent=2) + "\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)

    def _claim(self, setup: Mapping[str, JsonValue]) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another evaluation is writing to {self.path}.") from None
        file, wanted = self.path / "eval.json", _Manifest(setup=dict(setup))
        if not file.exists() and any((self.path / n).exists() for n in (RESULTS, "summary.json")):
            raise InputError(f"{self.path} holds results of something else. Choose another folder.")
        if any(result.status != "error" for result in self.results()):
            try:
                found = _Manifest.model_validate_json(read_text(file)).setup
            except ValidationError as error:
                raise InputError(f"{file}: {explain(error)}") from None
            for key, value in wanted.setup.items():
                if found.get(key) != value:
                    raise InputError(
                        f"The results in {self.path} were made with {key}={found.get(key)}, not "
                        f"{value}. Use the same options, or choose another folder."
                    )
        with replacing(file) as manifest:
            manifest.write(wanted.model_dump_json(indent=2) + "\n")


def summarise(results: Iterable[Result], ks: Sequence[int]) -> Summary:
    """The figures of some results, in which every task has at least the largest k samples."""
    passes: dict[str, list[bool]] = defaultdict(list)
    components: dict[str, list[float]] = defaultdict(list)
    scores: list[float] = []
    statuses: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    truncated = calls = 0
    searched = False
    for result in results:
        passes[result.task_id].append(result.status == "pass")
        statuses[result.status] += 1
        if result.status != "pass":
            reasons[result.reason] += 1
        truncated += result.finish_reason == "length"
        calls, searched = calls + result.policy_calls, searched or result.searched
        if result.score is not None:
            scores.append(result.score)
            for name, value in result.components.items():
                components[name] += [] if value is None else [value]
            if not isinstance(result.response, str):
                components["step_rewards"].append(sum(result.step_rewards))
    estimates = {}
    for k in sorted(set(ks)):
        values = [pass_at_k(len(task), sum(task), k) for task in passes.values()]
        low, high = interval(values)
        estimates[k] = Estimate(value=fmean(values), low=low, high=high)
    return Summary(
        tasks=len(passes),
        samples=statuses.total(),
        searched=searched,
        pass_at_k=estimates,
        mean_score=fmean(scores) if scores else None,
        components={name: fmean(values) for name, values in sorted(components.items()) if values},
        statuses=dict(statuses.most_common()),
        reasons=dict(reasons.most_common()),
        truncated=truncated,
        mean_policy_calls=calls / statuses.total(),
    )
