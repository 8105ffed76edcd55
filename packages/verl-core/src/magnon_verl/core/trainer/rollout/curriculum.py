"""An online curriculum: draws training tasks by how much their recent groups had to teach.

A group in which every answer passes, or none does, has no advantages. So a task's weight is its
recent `4p(1 - p)`, where p is its pass rate: 1 at a half, and 0 at either end. Most tasks of a
large set have been tried seldom or never, so each also leans on the tasks with the same tags.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.recipes.steering import CurriculumOptions
from magnon_verl.core.runs import SampleRecord

Group = Sequence[SampleRecord]

# How much of an estimate the newest group replaces, for its task and for its kind of task.
_TASK_RATE, _KIND_RATE = 0.5, 0.1
_OWN_SHARE = 2 / 3
# Keeps a kind of task that has taught nothing so far in sight.
_LEAST_WEIGHT = 0.02
# A task that is set aside comes up only when too few others are left to fill a step.
_ASIDE_WEIGHT = 1e-12


class Curriculum:
    """Chooses among `rows`, in which a task that a mix repeats stands several times.

    Its state follows from the groups that it has observed, and its draws from that state, `seed`
    and the step. So a resumed run gets it back by `replay`ing its own history.
    """

    def __init__(self, rows: Iterable[TaskRow], options: CurriculumOptions, seed: int) -> None:
        self._options, self._seed = options, seed
        self._numbers: dict[str, int] = {}
        kinds: dict[tuple[object, ...], int] = {}
        task_of_row, kind_of_task = [], []
        for row in rows:
            if row.id not in self._numbers:
                self._numbers[row.id] = len(self._numbers)
                tags = tuple(row.tags.get(name) for name in options.group_by)
                kind_of_task.append(kinds.setdefault(tags, len(kinds)))
            task_of_row.append(self._numbers[row.id])
        self._task_of_row, self._kind_of_task = np.array(task_of_row), np.array(kind_of_task)
        self._kind_signal, self._kind_groups = np.ones(len(kinds)), np.zeros(len(kinds))
        tasks = len(self._numbers)
        self._signal = np.full(tasks, np.nan)
        """NaN for a task with no recent group."""
        self._streak = np.zeros(tasks, dtype=int)
        """Groups in a row that all passed or, below 0, all failed."""
        self._aside_until = np.zeros(tasks, dtype=int)
        self._step = 0
        self._shuffle()

    def draw(self) -> int:
        """The index of the next row. Within a step, none comes twice until all have come."""
        self._drawn += 1
        return int(self._order[(self._drawn - 1) % len(self._order)])

    def observe(self, step: int, groups: Iterable[Group]) -> None:
        """Learn from a finished step's groups, and get ready for the next step."""
        self._learn(step, groups)
        self._shuffle()

    def replay(self, samples: Iterable[SampleRecord]) -> None:
        """Observe a run's history, as `RunDirectory.samples` gives it."""
        for step, found in groupby(samples, lambda sample: sample.step):
            groups: dict[str, list[SampleRecord]] = defaultdict(list)
            for sample in found:
                groups[sample.group].append(sample)
            self._learn(step, groups.values())
        self._shuffle()

    def metrics(self) -> dict[str, float]:
        """The share of the tasks in each pool."""
        aside = self._aside_until > self._step
        untried = np.isnan(self._signal) & (self._streak == 0)
        pools = {
            "active": ~aside & ~untried,
            "untried": untried,
            "too_easy": aside & (self._streak > 0),
            "too_hard": aside & (self._streak < 0),
        }
        return {f"curriculum/{name}": float(pool.mean()) for name, pool in pools.items()}

    def _learn(self, step: int, groups: Iterable[Group]) -> None:
        self._step = step
        for group in groups:
            counted = [sample for sample in group if sample.reward is not None]
            if len(counted) > 1 and counted[0].task_id in self._numbers:
                self._count(self._numbers[counted[0].task_id], _solved(counted), len(counted))

    def _count(self, task: int, solved: int, size: int) -> None:
        signal = 4 * solved * (size - solved) / (size * (size - 1))  # unbiased for 4p(1 - p)
        kind = self._kind_of_task[task]
        self._kind_groups[kind] += 1
        rate = max(_KIND_RATE, 1 / (self._kind_groups[kind] + 1))
        self._kind_signal[kind] += rate * (signal - self._kind_signal[kind])
        earlier = signal if np.isnan(self._signal[task]) else self._signal[task]
        self._signal[task] = earlier + _TASK_RATE * (signal - earlier)
        side = 1 if solved == size else -1 if solved == 0 else 0
        self._streak[task] = self._streak[task] + side if self._streak[task] * side > 0 else side
        self._aside_until[task] = 0
        if abs(self._streak[task]) >= self._options.set_aside_after:
            self._aside_until[task] = self._step + self._options.retry_after
            self._signal[task] = np.nan  # it will be out of date when the task returns

    def _shuffle(self) -> None:
        expected = self._kind_signal[self._kind_of_task]
        own = np.where(np.isnan(self._signal), expected, self._signal)
        weights = _OWN_SHARE * own + (1 - _OWN_SHARE) * expected + _LEAST_WEIGHT
        weights[self._aside_until > self._step] = _ASIDE_WEIGHT
        # Sorting by these waiting times samples by weight, without replacement.
        waits = np.random.default_rng([self._seed, self._step]).exponential(
            1 / weights[self._task_of_row]
        )
        self._order, self._drawn = np.argsort(waits), 0


def _solved(group: Group) -> int:
    """A pass that earned less than another, such as a larger circuit, has something to learn."""
    passes = [round(sample.reward or 0, 6) for sample in group if sample.status == "pass"]
    return passes.count(max(passes)) if len(passes) == len(group) else len(passes)
