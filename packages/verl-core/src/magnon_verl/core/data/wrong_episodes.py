"""The episodes that `audit` expects a sound multi-turn task to refuse."""

from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from random import Random

from magnon_verl.core.protocol.environment import WrongEpisode
from magnon_verl.core.protocol.reward import WrongAnswer
from magnon_verl.core.scoring.multi_turn import play
from magnon_verl.core.scoring.multi_turn.state import EnvCase


def own_wrong_episodes(
    request: tuple[EnvCase, tuple[str, ...] | None, int, str],
) -> tuple[list[WrongEpisode], list[WrongEpisode]]:
    """In a worker: the environment's trivial answers, and its first few mutants."""
    case, solution, count, seed = request
    with closing(play.begin(case)[0]) as env:
        trivial = list(env.trivial_answers(solution))
        if solution is None:
            return trivial, []
        changed = (m for m in env.mutants(solution, Random(seed)) if m.response != solution)
        return trivial, [mutant for mutant in islice(changed, count) if mutant not in trivial]


def ending_in(answer: WrongAnswer, solution: Sequence[str] | None) -> WrongEpisode:
    """The solution's turns, with a reward's wrong answer wherever they give the right one."""
    turns = solution or ("",)
    wrong = tuple(answer.response if turn == turns[-1] else turn for turn in turns)
    return WrongEpisode(wrong, answer.description)
