"""Tests the tasks themselves: solutions pass, answers that do no work fail, and mutants die."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from random import Random
from statistics import median_high

from pydantic import BaseModel

from magnon_verl.core.data.task_code import unstated_names
from magnon_verl.core.data.unread_fields import unread_fields
from magnon_verl.core.data.wrong_episodes import ending_in, own_wrong_episodes
from magnon_verl.core.protocol.environment import WrongEpisode
from magnon_verl.core.protocol.errors import MagnonError
from magnon_verl.core.protocol.reward import WrongAnswer
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring import judge
from magnon_verl.core.scoring.scorer import Scorer

_EMPTY = (WrongAnswer("", "an empty answer"), WrongAnswer("```\n\n```", "an empty code block"))

Judged = Sequence[tuple[WrongAnswer | WrongEpisode, Verdict]]


class Finding(BaseModel, frozen=True):
    """What the audit found out about one task. Each problem is `code: explanation`."""

    id: str
    sound: bool
    problems: tuple[str, ...]
    verified: bool
    """False for a task without a solution: nothing shows that it can be passed."""
    mutants: int = 0
    killed: int = 0
    survivors: tuple[str, ...] = ()


@dataclass(frozen=True)
class Auditor:
    """Audits tasks with a scorer whose cache is off, so that a repeat is a real one."""

    scorer: Scorer
    mutants: int = 20
    min_kill: float = 0.9
    seed: int = 0

    def audit_all(self, rows: Iterable[TaskRow]) -> Iterator[tuple[TaskRow, Finding]]:
        """A finding for each row, in order."""
        width = 2 * self.scorer.pool.workers
        threads = ThreadPoolExecutor(width)
        pending: deque[Future[tuple[TaskRow, Finding]]] = deque()
        try:
            for row in rows:
                pending.append(threads.submit(lambda row: (row, self.audit(row)), row))
                if len(pending) > 4 * width:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def audit(self, row: TaskRow) -> Finding:
        """Audit one task."""
        if (checked := self.scorer.check(row).result()).status == "error":
            return _finding(row, [f"{checked.reason}: {checked.feedback}"])
        problems = self._solution_problems(row)
        try:
            trivial, mutants = self._wrong_answers(row, 0 if problems else self.mutants)
        except MagnonError as error:
            return _finding(row, [*problems, f"audit_failed: {error}"])
        if names := unstated_names(row):
            problems.append(f"unstated_names: the prompt never gives {', '.join(names)}")
        problems += [f"unread_field: {field}" for field in unread_fields(row)]
        empty = self._empty_answers(row)
        trivial = [*empty, *trivial]
        scoring = [self.scorer.submit(row.answered(a.response)) for a in (*trivial, *mutants)]
        judged = list(zip((*trivial, *mutants), map(Future.result, scoring), strict=True))
        survivors = []
        for answer, verdict in judged:
            if verdict.status == "error":
                problems.append(f"answer_errs: {answer.description} gets {_told(verdict)}")
            elif verdict.status == "pass" and answer in trivial:
                problems.append(f"trivial_answer_passes: {answer.description}")
            elif verdict.status == "pass":
                survivors.append(answer.description)
        problems += _idle_credit(judged[: len(empty)])
        problems += _misranking(judged[: len(trivial)], judged[len(trivial) :])
        killed = len(mutants) - len(survivors)
        if mutants and killed / len(mutants) < self.min_kill:
            problems.append(
                f"mutants_survive: {len(survivors)} of {len(mutants)}, such as {survivors[0]}"
            )
        counts = {"mutants": len(mutants), "killed": killed, "survivors": tuple(survivors)}
        return _finding(row, problems).model_copy(update=counts)

    def _empty_answers(self, row: TaskRow) -> Sequence[WrongAnswer | WrongEpisode]:
        if not row.env:
            return _EMPTY
        turns = (row.solution,) if isinstance(row.solution, str) else row.solution
        if self.scorer.plan(row).components:
            return [ending_in(answer, turns) for answer in _EMPTY]
        # Where the environment itself judges, the last turn may only say that the work is done.
        return [WrongEpisode((a.response,) * len(turns or "."), a.description) for a in _EMPTY]

    def _solution_problems(self, row: TaskRow) -> list[str]:
        if row.solution is None:
            return []
        if row.env is None and not isinstance(row.solution, str):
            return ["bad_solution: a list of turns needs `env` in place of `reward`"]
        first, second = (self.scorer.score(row.answered(row.solution)) for _ in range(2))
        problems = [] if first.status == "pass" else [f"solution_fails: {_told(first)}"]
        if (first.status, first.score) != (second.status, second.score):
            problems.append(f"verdicts_differ: {_told(first)}, then {_told(second)}")
        if isinstance(row.solution, str) and not row.solution.startswith(row.prefill or ""):
            problems.append("bad_solution: it does not start with the prefill")
        return problems

    def _wrong_answers(
        self, row: TaskRow, mutants: int
    ) -> tuple[Sequence[WrongAnswer | WrongEpisode], Sequence[WrongAnswer | WrongEpisode]]:
        plan = self.scorer.plan(row)
        turns = (row.solution,) if isinstance(row.solution, str) else row.solution
        last = turns[-1] if turns else None
        if not (case := plan.episode):
            return self._of_reward(row, plan.lead.case, last, mutants)
        trivial, changed = self.scorer.pool.submit(
            own_wrong_episodes,
            (case, turns, mutants, f"{self.seed}/{row.id}"),
            lane=case.lane,
            budget=case.budget,
        ).result()
        if plan.components:
            lazy, spoilt = self._of_reward(row, plan.lead.case, last, mutants - len(changed))
            trivial += [ending_in(answer, turns) for answer in lazy]
            changed += [ending_in(answer, turns) for answer in spoilt]
        return trivial, changed

    def _of_reward(
        self, row: TaskRow, case: judge.Case, solution: str | None, mutants: int
    ) -> tuple[list[WrongAnswer], list[WrongAnswer]]:
        return self.scorer.pool.submit(
            _wrong_answers,
            (case, solution, mutants, f"{self.seed}/{row.id}"),
            lane=case.reward,
            budget=case.budget,
            affinity=str(hash(case)),
        ).result()


def _wrong_answers(
    request: tuple[judge.Case, str | None, int, str],
) -> tuple[list[WrongAnswer], list[WrongAnswer]]:
    case, solution, count, seed = request
    reward, prepared = judge.prepare(case)
    trivial = list(reward.trivial_answers(prepared, solution))
    if solution is None or not count:
        return trivial, []
    changed = (
        m for m in reward.mutants(prepared, solution, Random(seed)) if m.response != solution
    )
    return trivial, [mutant for mutant in islice(changed, count) if mutant not in trivial]


def _fails(judged: Judged) -> list[tuple[float, str]]:
    return [(v.score or 0.0, answer.description) for answer, v in judged if v.status == "fail"]


def _idle_credit(empty: Judged) -> list[str]:
    score, description = max(_fails(empty), default=(0.0, ""))
    return [f"empty_answer_earns: {description} scores {score:.3g}"] if score > 0 else []


def _misranking(trivial: Judged, mutants: Judged) -> list[str]:
    """Against the median, since some mutants break everything and are no near miss."""
    near_misses = [score for score, _ in _fails(mutants)]
    score, description = max(_fails(trivial), default=(0.0, ""))
    if not near_misses or score <= median_high(near_misses):
        return []
    return [
        f"lazy_answer_outscores: {description} scores {score:.3g}, and the solution with one "
        f"mistake typically {median_high(near_misses):.3g}"
    ]


def _finding(row: TaskRow, problems: list[str]) -> Finding:
    verified = row.solution is not None
    return Finding(id=row.id, sound=not problems, problems=tuple(problems), verified=verified)


def _told(verdict: Verdict) -> str:
    return f"{verdict.status} ({verdict.reason}) {verdict.feedback[:300]}".strip()
