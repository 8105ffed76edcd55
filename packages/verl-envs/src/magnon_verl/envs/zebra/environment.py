"""The `envs.zebra` environment."""

from collections.abc import Iterable, Sequence
from itertools import combinations, islice
from random import Random
from typing import Any

from magnon_verl.core import (
    EnvSettings,
    Message,
    MultiTurnEnv,
    Reply,
    Rubric,
    TaskError,
    Verdict,
    WrongEpisode,
    XMLParser,
)
from magnon_verl.envs.instructions import showing
from magnon_verl.envs.zebra.grid import read_grid
from magnon_verl.envs.zebra.puzzle import Placement, ZebraTask, solutions

_ANSWER = XMLParser(["answer"])
_HOW = (
    "Give the solution inside <answer></answer>, one line for each house: its number, a colon, "
    "and its value in each category."
)
_RETRY_COST = 0.05


def statement(task: ZebraTask) -> str:
    """The puzzle in words."""
    categories = (f"{name}: {', '.join(values)}" for name, values in task.categories.items())
    clues = (f"{number}. {clue}" for number, clue in enumerate(task.clues, 1))
    return "\n".join(
        (
            f"{task.houses} houses stand in a row, numbered from 1 on the left. Each has a "
            "different value in each of these categories.",
            *categories,
            "\nClues:",
            *clues,
            f"\n{_HOW}",
        )
    )


def written(task: ZebraTask, placement: Placement) -> str:
    """A placement as a turn."""
    values = [value for group in task.categories.values() for value in group]
    lines = (
        f"{house}: {', '.join(value for value in values if placement[value] == house)}"
        for house in range(1, task.houses + 1)
    )
    return _ANSWER.format(answer="\n".join(lines))


class ZebraEnv(MultiTurnEnv[ZebraTask]):
    """A logic grid with one solution. A wrong grid is sent back with the clues that it breaks."""

    task_type = ZebraTask
    snapshots = True
    stop = ("</answer>",)
    max_turns = 3
    prepared: Placement

    @classmethod
    def prepare(cls, task: ZebraTask, settings: EnvSettings) -> object:
        found = list(islice(solutions(list(task.categories.values()), task.clues), 2))
        if len(found) != 1:
            raise TaskError(f"The puzzle has {'several solutions' if found else 'no solution'}.")
        return found[0]

    def start(self, prompt: Sequence[Message]) -> Sequence[Message]:
        return showing(prompt, str(self.task.clues[0]), statement(self.task))

    def is_completed(self, messages: Sequence[Message], **kwargs: Any) -> bool:
        return self._solved([messages[-1].content]).status == "pass"

    def env_response(self, messages: Sequence[Message], **kwargs: Any) -> Reply:
        return Reply(self._solved([messages[-1].content]).feedback, -_RETRY_COST)

    def verdict(self, turns: Sequence[str]) -> Verdict:
        return Rubric(solved=(self._solved, 0.9), format=(self._format, 0.1))(turns)

    def trivial_answers(self, solution: Sequence[str] | None) -> Iterable[WrongEpisode]:
        everything = ", ".join(self.prepared)
        lines = "\n".join(f"{house}: {everything}" for house in range(1, self.task.houses + 1))
        return [WrongEpisode((_ANSWER.format(answer=lines),), "every value in every house")]

    def mutants(self, solution: Sequence[str], rng: Random) -> Iterable[WrongEpisode]:
        pairs = [pair for group in self.task.categories.values() for pair in combinations(group, 2)]
        for a, b in rng.sample(pairs, len(pairs)):
            swapped = {**self.prepared, a: self.prepared[b], b: self.prepared[a]}
            yield WrongEpisode((written(self.task, swapped),), f"{a} and {b} swapped")

    def _format(self, turns: Sequence[str]) -> float:
        """Tags take no reading of the puzzle, so they earn nothing around a wrong grid."""
        return _ANSWER.format_reward(turns) if self._solved(turns).status == "pass" else 0.0

    def _solved(self, turns: Sequence[str]) -> Verdict:
        """The feedback holds only what the model could work out from the clues."""
        if (placement := read_grid(self.task, _ANSWER.parse(turns[-1]).answer or "")) is None:
            return Verdict.fail("no_answer", f"Use each value exactly once. {_HOW}")
        broken = [str(n) for n, clue in enumerate(self.task.clues, 1) if not clue.holds(placement)]
        if broken:
            return Verdict.fail("mismatch", f"That breaks these clues: {', '.join(broken)}.")
        return Verdict.passed()
