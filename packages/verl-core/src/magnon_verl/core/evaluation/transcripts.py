"""Reads the samples of a run or an evaluation in one way, and searches them."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from magnon_verl.core.evaluation.results import MANIFEST, RESULTS, TASKS, Result
from magnon_verl.core.evaluation.tags import UNTAGGED
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Message, Tags, TaskRow
from magnon_verl.core.protocol.verdict import Status
from magnon_verl.core.runs import RunDirectory, SampleRecord
from magnon_verl.core.runs.directory import read_lines
from magnon_verl.core.runs.records import Recheck

EVALUATION = "evaluation"
"""The only split of an evaluation."""

Stored = SampleRecord | Result


class Transcript(BaseModel, frozen=True):
    """One sample with its task's prompt and tags."""

    split: str
    step: int | None
    task_id: str
    tags: Tags
    status: Status
    reason: str
    score: float | None
    feedback: str
    finish_reason: str = "stop"
    tokens: int | None = None
    response: str | tuple[str, ...]
    messages: tuple[Message, ...]
    """The whole chat. A run does not keep an environment's replies."""

    @classmethod
    def of(cls, sample: Stored | Recheck, split: str, task: TaskRow | None = None) -> Self:
        """A stored sample, with `task` for what a run does not store beside it."""
        turns = (sample.response,) if isinstance(sample.response, str) else sample.response
        said = [Message(role="assistant", content=turn) for turn in turns]
        fields = dict(sample) | {
            "split": split,
            "step": None if split == EVALUATION else sample.step,
        }
        fields["tags"] = fields.get("tags") or (task.tags if task else {})
        fields["messages"] = fields.get("messages") or (*(task.messages if task else ()), *said)
        return cls.model_validate(fields)

    @property
    def prompt(self) -> tuple[Message, ...]:
        """The messages before the first of the assistant's."""
        return tuple(takewhile(lambda message: message.role != "assistant", self.messages))


@dataclass(frozen=True)
class Query:
    """A sample must fit every field that is given, and any one of that field's values."""

    tasks: Sequence[str] = ()
    """Ids, in which `*` and `?` are wildcards."""
    tags: Mapping[str, Sequence[str]] = field(default_factory=dict)
    steps: range | None = None
    statuses: Sequence[str] = ()
    reasons: Sequence[str] = ()
    text: str = ""
    """Found in the prompt, the answer or the feedback, in any letter case."""
    splits: Sequence[str] = ()

    def fits_task(self, task_id: str, tags: Tags) -> bool:
        """Whether samples of this task can fit."""
        named = any(task_id == given or fnmatchcase(task_id, given) for given in self.tasks)
        tagged = all(str(tags.get(name, UNTAGGED)) in self.tags[name] for name in self.tags)
        return tagged and (named or not self.tasks)

    def fits_verdict(self, sample: Stored) -> bool:
        """Whether the step, status and reason fit."""
        return (
            (self.steps is None or sample.step in self.steps)
            and (not self.statuses or sample.status in self.statuses)
            and (not self.reasons or sample.reason in self.reasons)
        )

    def mentions(self, *texts: str) -> bool:
        """Whether one of these holds the text."""
        wanted = self.text.lower()
        return not wanted or any(wanted in text.lower() for text in texts)


class Samples:
    """The samples in a run directory or an evaluation's folder."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        run = RunDirectory(self.path)
        self.run = run if run.exists() else None
        if not (self.run or is_evaluation(self.path)):
            raise InputError(
                f"{path} is not a run directory or an evaluation's folder: it has no run.json and "
                f"no {MANIFEST}."
            )
        self._tasks: dict[str, dict[str, TaskRow]] = {}

    def splits(self, chosen: Sequence[str] = ()) -> list[str]:
        """The chosen splits, which must exist, or else all."""
        known = self.run.splits() if self.run else [EVALUATION]
        if unknown := [split for split in chosen if split not in known]:
            raise InputError(f"{self.path} has no split {unknown[0]}. It has: {', '.join(known)}.")
        return list(dict.fromkeys(chosen)) or known

    def tasks(self, split: str) -> Mapping[str, TaskRow]:
        """The folder's copy of a split's tasks, by id. Empty if it has none."""
        if split not in self._tasks:
            file = self.run.tasks_file(split) if self.run else self.path / TASKS
            rows = read_tasks(file) if file.is_file() else ()
            self._tasks[split] = {row.id: row for _, row in rows}
        return self._tasks[split]

    def transcript(self, sample: Stored | Recheck, split: str) -> Transcript:
        """A sample of this folder, with its prompt and tags."""
        return Transcript.of(sample, split, self.tasks(split).get(sample.task_id))

    def results(self) -> Iterator[Result]:
        """All the samples of an evaluation."""
        return read_lines(self.path / RESULTS, Result)

    def search(self, query: Query) -> Iterator[tuple[str, Stored]]:
        """The samples that fit, each with its split, in the order of their files."""
        if query.steps is not None and not self.run:
            raise InputError(f"{self.path} is an evaluation, which has no steps.")
        splits = self.splits(query.splits)
        known = {name for split in splits if query.tags for name in self._tag_names(split)}
        if unknown := [name for name in query.tags if name not in known]:
            names = ", ".join(sorted(known)) or "none"
            raise InputError(f"No task has the tag {unknown[0]}. The tags are: {names}.")
        for split in splits:
            found = self._in_run(self.run, split, query) if self.run else self._in_results(query)
            yield from ((split, sample) for sample in found)

    def _tag_names(self, split: str) -> set[str]:
        tagged = self.tasks(split).values() or self.results()
        return {name for found in tagged for name in found.tags}

    def _in_run(self, run: RunDirectory, split: str, query: Query) -> Iterator[SampleRecord]:
        tasks = self.tasks(split) if query.tags or query.text else {}
        prompted = {
            id
            for id, row in tasks.items()
            if query.text and query.mentions(*(message.content for message in row.messages))
        }

        @cache
        def fits_task(id: str) -> bool:
            return query.fits_task(id, tasks[id].tags if id in tasks else {})

        quick = _quick_test(query, fits_task, with_text=not prompted)
        for sample in read_lines(run.samples_file(split), SampleRecord, quick):
            if fits_task(sample.task_id) and query.fits_verdict(sample):
                said = (sample.response,) if isinstance(sample.response, str) else sample.response
                if sample.task_id in prompted or query.mentions(*said, sample.feedback):
                    yield sample

    def _in_results(self, query: Query) -> Iterator[Result]:
        quick = _quick_test(query, None, with_text=True)
        for result in read_lines(self.path / RESULTS, Result, quick):
            if query.fits_task(result.task_id, result.tags) and query.fits_verdict(result):
                said = (result.response,) if isinstance(result.response, str) else result.response
                chat = (message.content for message in result.messages)
                if query.mentions(*said, result.feedback, *chat):
                    yield result


def is_evaluation(path: Path) -> bool:
    """Whether `eval` has written to this folder."""
    return (path / MANIFEST).is_file()


def _quick_test(
    query: Query, fits_task: Callable[[str], bool] | None, *, with_text: bool
) -> Callable[[bytes], bool] | None:
    """Rules out most lines that cannot fit, at a fraction of the cost of parsing them."""
    tests = []
    if query.steps is not None:
        tests.append(_has_value("step", query.steps.__contains__))
    if query.statuses:
        tests.append(_has_value("status", query.statuses.__contains__))
    if query.reasons:
        tests.append(_has_value("reason", query.reasons.__contains__))
    if fits_task and (query.tasks or query.tags):
        tests.append(_has_value("task_id", lambda id: fits_task(str(id))))
    # Other characters have several spellings in JSON, or a letter case that bytes do not know.
    if with_text and query.text and query.text.isascii():
        needle = json.dumps(query.text, ensure_ascii=False)[1:-1].lower().encode()
        tests.append(lambda line: needle in line.lower())
    if len(tests) > 1:
        return lambda line: all(test(line) for test in tests)
    return tests[0] if tests else None


def _has_value(key: str, fits: Callable[[object], bool]) -> Callable[[bytes], bool]:
    """The key may also stand in a reward's details, so any of its values will do."""
    values = re.compile(rb'"%b": ?(\d{1,18}|"[^"\\]*(?:\\.[^"\\]*)*")' % key.encode()).findall

    @cache
    def fits_text(text: bytes) -> bool:
        try:
            return fits(json.loads(text))
        except ValueError:
            return True  # the parser will name the damage

    def test(line: bytes) -> bool:
        found = values(line)
        return not found or any(map(fits_text, found))

    return test
