"""An evaluation's folder: its options, its tasks, a line for each sample, and the figures."""

import fcntl
import json
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from statistics import fmean
from typing import Self

from pydantic import BaseModel, Field, JsonValue, ValidationError

from magnon_verl.core.evaluation.statistics import interval, pass_at_k, usual_ks
from magnon_verl.core.evaluation.tags import ByTag, rates_by_tag
from magnon_verl.core.machinery.readers import read_records, read_tasks, read_text
from magnon_verl.core.machinery.writing import append_lines, replacing
from magnon_verl.core.protocol.errors import InputError, explain
from magnon_verl.core.protocol.rows import Message, Tags, TaskRow
from magnon_verl.core.protocol.verdict import Status
from magnon_verl.core.runs.directory import read_lines

log = logging.getLogger(__name__)

EVAL_FORMAT = 1
MANIFEST, RESULTS, TASKS = "eval.json", "results.jsonl", "evaluated_tasks.jsonl"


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
    tags: Tags = Field(default_factory=dict, exclude_if=lambda tags: not tags)
    benchmark_passed: bool | None = Field(default=None, exclude_if=lambda passed: passed is None)
    """The verdict of a benchmark's own tests, if the reward gives it in its `details`."""

    @property
    def step(self) -> None:
        """An evaluation has no steps."""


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
    by_tag: ByTag = {}
    """pass@1 for each value of each tag."""
    benchmark_pass_at_k: dict[int, Estimate] = Field(default={}, exclude_if=lambda found: not found)
    """By the benchmark's own tests alone, which is what published figures use."""

    @property
    def estimates(self) -> dict[str, Estimate]:
        """Every pass@k, under the name to show it by."""
        measure = "search pass" if self.searched else "pass"
        ours = {f"{measure}@{k}": found for k, found in self.pass_at_k.items()}
        theirs = self.benchmark_pass_at_k.items()
        return ours | {f"benchmark's own {measure}@{k}": found for k, found in theirs}


class Manifest(BaseModel, frozen=True):
    """`eval.json`: the model and the options, and the versions of the rewards."""

    format_version: int = Field(default=EVAL_FORMAT, ge=1, le=EVAL_FORMAT)
    setup: dict[str, JsonValue]
    rewards: dict[str, dict[str, str]] = {}
    server_sampling: dict[str, JsonValue] | None = None
    """`top_k`, `min_p` and `repetition_penalty` on a server. Null is the server's own default."""


def digest(row: TaskRow) -> str:
    """Changes with anything in a row that the model sees or the verdict depends on."""
    return _hashed(row, None)


def is_digest_of(found: str, row: TaskRow) -> bool:
    """Whether a stored digest is this row's. Version 0.1.0 hashed a row's tags along with it."""
    other = getattr(row, "other_tags", {})
    return found in (
        digest(row),
        _hashed(row, row.tags | other if isinstance(other, dict) else other),
    )


def _hashed(row: TaskRow, tags: object) -> str:
    fields = row.model_dump(
        mode="json", exclude={"solution", "format_version", "tags", "other_tags"}
    )
    fields |= {} if tags is None else {"tags": tags}
    return sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]


def read_manifest(folder: Path) -> Manifest:
    """What an evaluation was run with."""
    try:
        return Manifest.model_validate_json(read_text(folder / MANIFEST))
    except ValidationError as error:
        raise InputError(f"{folder / MANIFEST}: {explain(error)}") from None


def read_results(path: Path) -> Iterator[Result]:
    """The results in an evaluation's folder, or in a file of them."""
    for record in read_records(path / RESULTS if path.is_dir() else path):
        yield record.parse(Result)


class ResultFolder:
    """Takes results as they come. It goes on from those it has, if their setup was the same."""

    def __init__(
        self,
        path: Path,
        setup: Mapping[str, JsonValue],
        rewards: Mapping[str, dict[str, str]] | None = None,
    ) -> None:
        self.path = path
        self._noted_sampling = False
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
        try:
            self._claim(Manifest(setup=dict(setup), rewards=dict(rewards or {})))
        except BaseException:
            os.close(self._lock)
            raise

    def resume(self, rows: Sequence[TaskRow]) -> set[tuple[str, int]]:
        """The task and number of each finished sample. Errors are dropped, to be tried again."""
        tasks = {row.id: row for row in rows}
        done, checked = set(), set()
        with replacing(self.path / RESULTS) as kept:
            for result in self.results():
                row = tasks.get(result.task_id)
                if row and result.task_digest not in checked:
                    if not is_digest_of(result.task_digest, row):
                        raise InputError(
                            f"The task {result.task_id!r} has changed since the results in "
                            f"{self.path} were made. Choose another folder."
                        )
                    checked.add(result.task_digest)
                if result.status != "error":
                    done.add((result.task_id, result.sample))
                    tagged = result.model_copy(update={"tags": row.tags}) if row else result
                    kept.write(tagged.model_dump_json() + "\n")
        self._keep_tasks(tasks)
        return done

    def results(self) -> Iterator[Result]:
        """Those written so far. A last line that a crash cut short is not one."""
        return read_lines(self.path / RESULTS, Result)

    def add(self, result: Result) -> None:
        """Append one result."""
        append_lines(self.path / RESULTS, [result.model_dump_json()])

    def note_server_sampling(self, in_force: Mapping[str, JsonValue] | None) -> None:
        """Record what the server samples with. A value that earlier results lacked becomes null."""
        if in_force is None or self._noted_sampling:
            return
        self._noted_sampling = True
        noted = dict(in_force)
        if self._has_earlier_results:
            earlier = self._manifest.server_sampling or {}
            changed = [name for name in noted if noted[name] != earlier.get(name)]
            noted |= dict.fromkeys(changed)
            if changed:
                log.warning("Earlier results may have had another %s.", ", ".join(changed))
        self._write_manifest(self._manifest.model_copy(update={"server_sampling": noted}))

    def finish(self, summary: Summary) -> None:
        """Write the figures."""
        with replacing(self.path / "summary.json") as file:
            file.write(summary.model_dump_json(indent=2) + "\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)

    def _keep_tasks(self, tasks: dict[str, TaskRow]) -> None:
        file = self.path / TASKS
        earlier = {row.id: row for _, row in read_tasks(file)} if file.is_file() else {}
        with replacing(file) as copy:
            copy.writelines(row.to_json() + "\n" for row in (earlier | tasks).values())

    def _claim(self, wanted: Manifest) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another evaluation is writing to {self.path}.") from None
        file = self.path / MANIFEST
        if not file.exists() and any((self.path / n).exists() for n in (RESULTS, "summary.json")):
            raise InputError(f"{self.path} holds results of something else. Choose another folder.")
        self._has_earlier_results = any(result.status != "error" for result in self.results())
        if self._has_earlier_results:
            earlier = read_manifest(self.path)
            found = earlier.setup
            wanted = wanted.model_copy(update={"server_sampling": earlier.server_sampling})
            for key, value in wanted.setup.items():
                if found.get(key) != value:
                    raise InputError(
                        f"The results in {self.path} were made with {key}={found.get(key)}, not "
                        f"{value}. Use the same options, or choose another folder."
                    )
        self._write_manifest(wanted)

    def _write_manifest(self, manifest: Manifest) -> None:
        self._manifest = manifest
        with replacing(self.path / MANIFEST) as file:
            file.write(manifest.model_dump_json(indent=2) + "\n")


def summarise(results: Iterable[Result], ks: Sequence[int] | None = None) -> Summary:
    """The figures of some results. Every task needs at least as many samples as the largest k.

    Without `ks`, they are 1, 2, 4 and so on, as far as every task's samples go.
    """
    passes: dict[str, list[bool]] = defaultdict(list)
    benchmark_passes: dict[str, list[bool]] = defaultdict(list)
    tags: dict[str, Tags] = {}
    components: dict[str, list[float]] = defaultdict(list)
    scores: list[float] = []
    statuses: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    truncated = calls = 0
    searched = has_benchmark = False
    for result in results:
        passes[result.task_id].append(result.status == "pass")
        theirs = result.benchmark_passed
        benchmark_passes[result.task_id].append(
            result.status == "pass" if theirs is None else theirs
        )
        has_benchmark = has_benchmark or theirs is not None
        tags[result.task_id] = result.tags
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
    if not passes:
        raise InputError("The evaluation has no results yet.")
    ks = ks or usual_ks(min(map(len, passes.values())))
    return Summary(
        tasks=len(passes),
        samples=statuses.total(),
        searched=searched,
        pass_at_k=_estimates(passes, ks),
        mean_score=fmean(scores) if scores else None,
        components={name: fmean(values) for name, values in sorted(components.items()) if values},
        statuses=dict(statuses.most_common()),
        reasons=dict(reasons.most_common()),
        truncated=truncated,
        mean_policy_calls=calls / statuses.total(),
        by_tag=rates_by_tag({task: fmean(found) for task, found in passes.items()}, tags),
        benchmark_pass_at_k=_estimates(benchmark_passes, ks) if has_benchmark else {},
    )


def _estimates(passes: Mapping[str, Sequence[bool]], ks: Sequence[int]) -> dict[int, Estimate]:
    estimates = {}
    for k in sorted(set(ks)):
        values = [pass_at_k(len(task), sum(task), k) for task in passes.values()]
        low, high = interval(values)
        estimates[k] = Estimate(value=fmean(values), low=low, high=high)
    return estimates
