"""Answers "can this be true?" by the cheapest means: known points, then the solvers."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from magnon_verl.metic.logic import bitblast, cases
from magnon_verl.metic.logic.divisibility import without_remainder_tests
from magnon_verl.metic.logic.points import Points
from magnon_verl.metic.logic.reciprocals import (
    is_constant_division,
    is_reciprocal,
    without_divisions,
)
from magnon_verl.metic.logic.terms import FALSE, TRUE, Term, all_of, walk

_FIRST_TRY_S = 0.05
_BEFORE_CASES_S = 0.2
_SHARE_OF_CASES = 0.7


class Undecided(Exception):
    """The CPU time ran out before an answer was known."""


def cpu_time() -> float:
    """CPU seconds used by this process and its finished children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class Oracle:
    """Decides conditions within one budget of CPU seconds."""

    def __init__(self, points: Points, cpu_s: float) -> None:
        self._points = [points]
        self._deadline = cpu_time() + cpu_s
        self._facts = TRUE
        self._lemmas: dict[Term, bool] = {}
        self.solvers: set[str] = set()
        """Those that proved something."""

    def assume(self, facts: Iterable[Term]) -> None:
        """Take these as given. They must hold at the points that the oracle started with."""
        self._facts = all_of([self._facts, *facts])

    def know(self, point: Points) -> None:
        """Try this point too before any solver."""
        self._points.append(point)

    def remaining_s(self) -> float:
        """What is left of the budget. Raises `Undecided` if nothing is."""
        if (left := self._deadline - cpu_time()) <= 0:
            raise Undecided
        return left

    def seen(self, term: Term, condition: Term) -> set[int]:
        """The values that a term takes at the known points where a condition holds."""
        return {
            value
            for points in self._points
            for value, holds in zip(points.values(term), points.values(condition), strict=True)
            if holds
        }

    def probe(self, condition: Term) -> Points | None:
        """A known point at which the condition holds."""
        if condition is not FALSE:
            for points in self._points:
                if 1 in (values := points.values(condition)):
                    return points.pick(values.index(1))
        return None

    def find(self, condition: Term, cpu_s: float = float("inf")) -> Points | None:
        """A point at which the condition holds, or None if that is proved impossible."""
        if condition is FALSE:
            return None
        if known := self.probe(condition):
            return known
        deadline = cpu_time() + min(cpu_s, self.remaining_s())
        never = partial(self._never, deadline=deadline)
        condition = without_remainder_tests(condition, self._points[0], never)
        if (condition := without_divisions(condition, self._points[0], never)) is FALSE:
            return None
        # Facts rarely matter and slow the solvers down, so the first try is without them.
        for question in (condition, all_of([condition, self._facts])):
            try:
                values = self._solve(question, deadline - cpu_time())
            except TimeoutError:
                raise Undecided from None
            if values is None:
                return None
            found = self._points[0].pick(0, values)
            assert found.value(question), "the solver and the evaluator disagree"
            if found.value(self._facts):
                break
            assert self._points[0].value(self._facts), "false facts would prove anything"
        self.know(found)
        return found

    def _never(self, condition: Term, deadline: float) -> bool:
        if condition not in self._lemmas:
            self._lemmas[condition] = False
            with suppress(TimeoutError):
                self._lemmas[condition] = (
                    self._solve(condition, (deadline - cpu_time()) / 2) is None
                )
        return self._lemmas[condition]

    def _solve(self, question: Term, cpu_s: float) -> dict[Term, int] | None:
        deadline = cpu_time() + cpu_s
        if count := cases.trip_count(question):
            with suppress(TimeoutError):
                return self._bitblast(question, min(cpu_s, _BEFORE_CASES_S))
            with suppress(TimeoutError):
                return self._by_cases(question, *count, cpu_time() + cpu_s * _SHARE_OF_CASES)
        return self._solve_whole(question, deadline - cpu_time())

    def _by_cases(
        self, question: Term, count: Term, largest: int, deadline: float
    ) -> dict[Term, int] | None:
        for case, fixed in cases.split(question, count, largest):
            if (left := deadline - cpu_time()) <= 0:
                raise TimeoutError
            if case is not FALSE:
                values = (self._solve if fixed else self._solve_whole)(case, left)
                if values is not None:
                    return values
        return None

    def _solve_whole(self, question: Term, cpu_s: float) -> dict[Term, int] | None:
        if any(map(_divides, walk([question]))):
            from magnon_verl.metic.logic import integers

            deadline = cpu_time() + cpu_s
            with suppress(TimeoutError):
                return self._bitblast(question, min(cpu_s, _FIRST_TRY_S))
            with suppress(TimeoutError):
                values = integers.solve(question, cpu_s / 3)
                if values is None:
                    self.solvers.add("cvc5")
                if values is None or Points.single(values).value(question):
                    return values
            cpu_s = deadline - cpu_time()
        return self._bitblast(question, cpu_s)

    def _bitblast(self, question: Term, cpu_s: float) -> dict[Term, int] | None:
        values = bitblast.solve(question, cpu_s)
        if values is None:
            self.solvers.add("bitwuzla")
        return values


def _divides(term: Term) -> bool:
    return is_constant_division(term) or is_reciprocal(term)
