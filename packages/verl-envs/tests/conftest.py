import asyncio

import pytest

from magnon_verl.core import TaskRow
from magnon_verl.core.episodes.live import Episodes
from magnon_verl.core.scoring.scorer import Scorer

SETTINGS = {
    "envs.code": {"timeout_s": 30, "memory_mb": 600},
    "envs.python": {"python_timeout_s": 0.5},
    "envs.tools": {"tools": ["calculator", "python", "search", "check"]},
}


@pytest.fixture(scope="package")
def scorer():
    with Scorer(workers=1, cache=False, settings=SETTINGS) as scorer:
        yield scorer


@pytest.fixture(scope="package")
def play(scorer):
    """Plays turns live, and gives the finished episode."""

    async def run(row, turns):
        episode = await episodes.begin(row)
        for turn in turns:
            episode = episode if episode.verdict else await episodes.step(episode, turn)
        return await episodes.finish(episode)

    with Episodes(scorer) as episodes:
        yield lambda env, task, *turns: asyncio.run(
            run(TaskRow(id="t", env=env, prompt="Go.", task=task), turns)
        )
