"""Has a stricter judge look again at answers that passed, to find those that should not have."""

import logging
import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Protocol, Self, TypeVar

from pydantic import JsonValue

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.protocol.errors import InputError, TaskError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.recipes.steering import StricterJudge, by_reward
from magnon_verl.core.runs.records import Recheck
from magnon_verl.core.scoring.backend import ScoringBackend
from magnon_verl.core.scoring.connect import connect
from magnon_verl.core.scoring.multi_turn.planning import judged_row
from magnon_verl.core.scoring.plan import SettingsByName
from magnon_verl.core.scoring.scorer import Scorer

log = logging.getLogger(__name__)

_MOST_WAITING_STEPS = 4


class Answer(Protocol):
    """A sample of a run or of an evaluation."""

    @property
    def task_id(self) -> str: ...
    @property
    def step(self) -> int | None: ...
    @property
    def status(self) -> str: ...
    @property
    def response(self) -> str | tuple[str, ...]: ...


AnswerT = TypeVar("AnswerT", bound=Answer)


def some_passes(answers: Iterable[AnswerT], most: int, seed: object) -> list[AnswerT]:
    """A random sample of the passes, which the same seed repeats."""
    passes = [answer for answer in answers if answer.status == "pass"]
    return Random(str(seed)).sample(passes, min(most, len(passes)))


@dataclass
class RecheckTally:
    """Counts over a stricter judge's findings."""

    upheld: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    """Of the passes that were overturned."""
    tasks: Counter[str] = field(default_factory=Counter)
    undecided: Counter[str] = field(default_factory=Counter)
    """By reason."""

    @classmethod
    def of(cls, findings: Iterable[Recheck]) -> Self:
        """The counts of these findings."""
        tally = cls()
        for finding in findings:
            tally.add(finding)
        return tally

    def add(self, finding: Recheck) -> None:
        """Count one more."""
        if finding.status == "pass":
            self.upheld += 1
        elif finding.status == "fail":
            self.reasons[finding.reason] += 1
            self.tasks[finding.task_id] += 1
        else:
            self.undecided[finding.reason] += 1

    @property
    def overturned(self) -> int:
        """How many passes the judge has failed."""
        return self.reasons.total()

    @property
    def decided(self) -> int:
        """How many it has upheld or overturned."""
        return self.upheld + self.overturned

    @property
    def share(self) -> float | None:
        """The overturned share of the decided."""
        return self.overturned / self.decided if self.decided else None

    @property
    def in_words(self) -> str:
        """The counts, in a sentence or two."""
        text = f"{self.overturned} of {self.decided} passes were overturned"
        text += f" ({self.share:.1%}): {_listed(self.reasons)}." if self.overturned else "."
        if self.undecided:
            text += (
                f" {self.undecided.total()} more could not be decided: {_listed(self.undecided)}."
            )
        return text


class Rechecker:
    """The stricter judge of some tasks. Building one refuses a judge that could find nothing.

    `rows` and `settings` are those of the first judge. `seed` chooses the new stimulus.
    """

    def __init__(
        self, rows: Iterable[TaskRow], settings: SettingsByName, judge: StricterJudge, seed: int = 0
    ) -> None:
        self._judge, self._seed = judge, seed
        self._settings = {name: dict(given) for name, given in settings.items()}
        for name, changes in by_reward(judge.settings).items():
            self._settings.setdefault(name, {}).update(changes)
        self._changed_rewards = {n for n, s in self._settings.items() if s != settings.get(n)}
        self._first = {row.id: found for row in rows if (found := _single_turn(row))}
        others = _rows_in(judge.tasks) if judge.tasks else self._first
        self._rows = {id: others[id] for id in self._first if id in others}
        if judge.reward:
            changes = {"reward": judge.reward}
            self._rows = {id: row.model_copy(update=changes) for id, row in self._rows.items()}
        self._differs: dict[str, bool] = {}
        self._refuse_idle_options()

    def connect(
        self, router: str | None = None, workers: int | None = None, cache: bool = True
    ) -> ScoringBackend:
        """A back end with this judge's settings, for `check`. Close it when done."""
        return connect(router, workers=workers, settings=self._settings, cache=cache)

    def is_stricter_on(self, task_id: str) -> bool:
        """Whether this judge differs from the first on the task."""
        if task_id not in self._differs:
            self._differs[task_id] = self._stricter(task_id, None) is not None
        return self._differs[task_id]

    def check(self, answers: Iterable[Answer], backend: ScoringBackend) -> Iterator[Recheck]:
        """A finding for each answer whose task this judge is stricter on, in their order."""
        pairs = ((answer, self._stricter(answer.task_id, answer.step)) for answer in answers)
        kept = [(answer, row) for answer, row in pairs if row]
        samples = (row.answered(_last_turn(answer.response)) for answer, row in kept)
        for (answer, row), verdict in zip(kept, backend.score_all(samples), strict=True):
            doubt = self._doubt(answer, row, backend) if verdict.status == "fail" else None
            yield _finding(answer, doubt or verdict)

    def _stricter(self, task_id: str, step: int | None) -> TaskRow | None:
        if (row := self._rows.get(task_id)) is None:
            return None
        first, known = self._first[task_id], _task_fields(row)
        changes: dict[str, JsonValue] = {}
        if "seed" in known:
            changes["seed"] = Random(f"recheck/{self._seed}/{step}/{task_id}").getrandbits(30)
        changes |= {key: value for key, value in self._judge.task.items() if key in known}
        row = row.model_copy(update={"task": row.task | changes})
        same = (row.task, row.weights) == (first.task, first.weights)
        return None if same and not self._changed_rewards & set(row.weights) else row

    def _doubt(self, answer: Answer, row: TaskRow, backend: ScoringBackend) -> Verdict | None:
        """Why a fail says nothing about the answer, if that is so."""
        if row.solution:
            found = backend.score(row.answered(_last_turn(row.solution)))
            if found.status == "fail":
                feedback = f"This judge fails the task's own solution too: {found.feedback}"
                return Verdict.error("solution_fails", feedback)
        if not isinstance(answer.response, str):
            alone = self._first[row.id].answered(_last_turn(answer.response))
            if not self._changed_rewards and backend.score(alone).status != "pass":
                return Verdict.error("not_last_turn", "The last turn is not what earned the pass.")
        return None

    def _refuse_idle_options(self) -> None:
        if not self._rows:
            raise InputError(
                f"{self._judge.tasks} has none of the tasks' ids."
                if self._first
                else "These tasks have no reward that could judge an answer again."
            )
        known = {key for row in self._rows.values() for key in _task_fields(row)}
        if unknown := [key for key in self._judge.task if key not in known]:
            raise InputError(
                f"The stricter judge's tasks have no field {unknown[0]}. They have: "
                f"{', '.join(sorted(known))}."
            )
        stricter = (row for id in self._rows if (row := self._stricter(id, None)))
        fault = None
        with Scorer(workers=1, settings=self._settings, cache=False) as scorer:
            for row in stricter:
                try:
                    scorer.plan(row)
                    return
                except TaskError as error:
                    fault = fault or f"The stricter judge fits no task. {row.id}: {error}"
        raise InputError(
            fault
            or "The stricter judge would be the same as the first, as these rewards take no seed. "
            "Give it another reward, other task fields, other settings or other tasks."
        )


class BackgroundRechecks:
    """Checks each step's passes in a thread, on one worker, so that training never waits.

    When the judge falls behind, steps are left out.
    """

    def __init__(
        self, judge: Rechecker, router: str | None, store: Callable[[list[Recheck]], None]
    ) -> None:
        self._judge, self._router, self._store = judge, router, store
        self._waiting: queue.SimpleQueue[Sequence[Answer] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="rechecks", daemon=True)
        self._thread.start()

    def add(self, answers: Sequence[Answer]) -> None:
        """Have one step's answers checked, unless too many steps are waiting."""
        if answers and self._waiting.qsize() < _MOST_WAITING_STEPS:
            self._waiting.put(answers)

    def finish(self) -> None:
        """Wait for the steps that have been added."""
        self._waiting.put(None)
        self._thread.join()

    def _work(self) -> None:
        try:
            with closing(self._judge.connect(self._router, workers=1)) as backend:
                while answers := self._waiting.get():
                    self._store(list(self._judge.check(answers, backend)))
        except Exception:
            log.exception("The stricter judge has stopped. Training goes on without it.")


def _listed(reasons: Counter[str]) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in reasons.most_common(5))


def _single_turn(row: TaskRow) -> TaskRow | None:
    """An episode cannot be replayed under another task, so its last turn is judged by itself."""
    if row.env is None:
        return row
    judged = judged_row(row)
    return judged and judged.model_copy(update={"solution": row.solution})


def _rows_in(path: str) -> Mapping[str, TaskRow]:
    rows = (row for _, row in read_tasks(Path(path).expanduser()))
    return {row.id: found for row in rows if (found := _single_turn(row))}


def _task_fields(row: TaskRow) -> set[str]:
    return {key for name in row.weights for key in registry.get_reward(name).task_type.model_fields}


def _last_turn(response: str | tuple[str, ...]) -> str:
    return response if isinstance(response, str) else "".join(response[-1:])


def _finding(answer: Answer, verdict: Verdict) -> Recheck:
    fields = {"step": answer.step or 0, "task_id": answer.task_id, "response": answer.response}
    return Recheck.model_validate(fields | dict(verdict))
