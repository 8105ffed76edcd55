"""Picks tasks by how often a model solved them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from magnon_verl.core.evaluation.results import Result, is_digest_of
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.scoring.multi_turn.planning import in_env


@dataclass
class _Tally:
    digest: str
    samples: int = 0
    passes: int = 0
    best: tuple[tuple[float, int], str | tuple[str, ...]] | None = None


class Selector:
    """Keeps tasks whose pass rate lies in a range: by default, those solved only sometimes.

    A group in which all samples pass, or none, has no advantage to learn from. With `solutions`,
    a row's `solution` becomes its best passing response, and always-solved tasks stay too.
    """

    def __init__(
        self,
        results: Iterable[Result],
        *,
        min_rate: float | None = None,
        max_rate: float | None = None,
        solutions: bool = False,
    ) -> None:
        if min_rate is not None and max_rate is not None and min_rate > max_rate:
            raise InputError("--min-pass-rate is above --max-pass-rate.")
        self._min, self._solutions = min_rate, solutions
        self._max = 1.0 if solutions and max_rate is None else max_rate
        self._tallies: dict[str, _Tally] = {}
        self.counts: Counter[str] = Counter()
        for result in results:
            if result.status != "error":
                self._count(result)

    def select(self, row: TaskRow, env: str | None = None) -> TaskRow | None:
        """The row if it is kept. `env` is the environment that the evaluation put it in."""
        tally = self._tallies.get(row.id)
        if tally is None:
            self.counts["not evaluated"] += 1
            return None
        evaluated = in_env(row, env) if env else row
        if not is_digest_of(tally.digest, evaluated):
            raise InputError(f"The task {row.id!r} is not the one of that id in the results.")
        rate = tally.passes / tally.samples
        if rate == 0 if self._min is None else rate < self._min:
            self.counts["too hard"] += 1
        elif rate == 1 if self._max is None else rate > self._max:
            self.counts["too easy"] += 1
        else:
            self.counts["kept"] += 1
            if self._solutions and tally.best:
                return evaluated.model_copy(update={"solution": tally.best[1]})
            return row
        return None

    def _count(self, result: Result) -> None:
        tally = self._tallies.setdefault(result.task_id, _Tally(result.task_digest))
        tally.samples += 1
        if result.status == "pass":
            tally.passes += 1
            worth = (result.score or 0) + sum(result.step_rewards)
            rank = (worth, -len("".join(result.response)))
            if self._solutions and (tally.best is None or rank > tally.best[0]):
                tally.best = rank, result.response
