"""The tasks' known solutions as examples to learn from."""

import asyncio
from collections.abc import Sequence
from contextlib import closing

from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.trainer.rollout.episodes import EpisodePlayer
from magnon_verl.core.trainer.rollout.prompts import Example, PromptEncoder

_AT_ONCE = 64


def solution_examples(
    rows: Sequence[TaskRow], encoder: PromptEncoder, recipe: Recipe
) -> list[Example]:
    """An example for each row that has a solution. A multi-turn one is played, and must pass."""
    examples = [
        encoder.example(row, row.solution)
        for row in rows
        if row.env is None and isinstance(row.solution, str)
    ]
    if episodic := [row for row in rows if row.env and row.solution]:
        settings, workers = recipe.scoring_settings, recipe.cluster.reward_workers
        player = EpisodePlayer(encoder.template(), recipe.env, settings, workers=workers)
        with closing(player):
            for start in range(0, len(episodic), _AT_ONCE):
                examples += asyncio.run(_replayed(player, episodic[start : start + _AT_ONCE]))
    return examples


async def _replayed(player: EpisodePlayer, rows: Sequence[TaskRow]) -> list[Example]:
    replays = (
        player.replay(row, [row.solution] if isinstance(row.solution, str) else row.solution or [])
        for row in rows
    )
    return [example for example in await asyncio.gather(*replays) if example]
