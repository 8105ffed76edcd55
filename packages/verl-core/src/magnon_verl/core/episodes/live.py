"""Plays episodes turn by turn in worker processes, each turn under the environment's budget."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Self, cast

from magnon_verl.core.machinery.pool import Pool
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.multi_turn.play import Move, play
from magnon_verl.core.scoring.multi_turn.state import Episode
from magnon_verl.core.scoring.scorer import Scorer, verdict_of


class Episodes:
    """Live episodes, with the settings of a scorer and as many workers. Close it when done.

    A fault is never raised: it ends the episode, with the verdict that scoring would give.
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        # An environment that cannot snapshot its state must come back to the worker that holds it.
        self._shards = [Pool(1) for _ in range(scorer.pool.workers)]
        self._rotation = count()

    async def begin(self, row: TaskRow, *, searching: bool = False) -> Episode:
        """A new episode. A row that `Scorer.plan` refuses is refused here too."""
        case = self._scorer.plan(row).episode
        assert case is not None
        return await self._make(Move("begin", Episode(case), searching=searching))

    async def step(self, episode: Episode, turn: str, *, searching: bool = False) -> Episode:
        """The episode after one more turn. With snapshots, `episode` can be continued again."""
        assert episode.verdict is None
        return await self._make(Move("turn", episode, turn, searching))

    async def finish(self, episode: Episode) -> Episode:
        """The episode judged as it stands, if it is not over yet."""
        return episode if episode.verdict else await self._make(Move("finish", episode))

    def close(self) -> None:
        """End the workers."""
        for shard in self._shards:
            shard.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _make(self, move: Move) -> Episode:
        episode, case = move.episode, move.episode.case
        shard = self._idlest() if episode.shard is None else episode.shard
        call = self._shards[shard].submit(play, move, lane=case.lane, budget=case.budget)
        with suppress(Exception):
            result: Episode = await asyncio.wrap_future(call)
            return replace(result, shard=shard) if result.handle else result
        if move.kind == "turn":
            episode = episode.with_turn(move.turn)
        return episode.ended(verdict_of(cast(Future[Verdict], call), case.env))

    def _idlest(self) -> int:
        first, size = next(self._rotation), len(self._shards)
        order = [(first + offset) % size for offset in range(size)]
        return min(order, key=lambda shard: sum(self._shards[shard].backlog().values()))
