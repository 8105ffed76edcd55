"""Plays multi-turn rows in tokens: with the policy, with tree search, or from a known solution."""

from collections.abc import Mapping, Sequence
from functools import partial

from pydantic import JsonValue

from magnon_verl.core.episodes.live import Episodes
from magnon_verl.core.episodes.rollout import Rollout, roll_out
from magnon_verl.core.episodes.search import search
from magnon_verl.core.episodes.tokens import Sampled, Sampler, Template, TokenChat
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.recipes.schema import EpisodeOptions
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.core.trainer.rollout.prompts import Example, cut_at_stop

_UNBOUNDED = 2**31


class EpisodePlayer:
    """Environments and their rewards run on this machine. Close it when done."""

    def __init__(
        self,
        template: Template,
        options: EpisodeOptions,
        settings: Mapping[str, Mapping[str, JsonValue]],
        *,
        workers: int | None = None,
        max_tokens: int = _UNBOUNDED,
        max_prompt_tokens: int | None = None,
    ) -> None:
        self._template, self._options = template, options
        self._scorer = Scorer(workers=workers, settings=settings)
        self._episodes = Episodes(self._scorer)
        self._open = partial(
            TokenChat.open, template, max_tokens=max_tokens, max_prompt_tokens=max_prompt_tokens
        )

    async def sample(self, row: TaskRow, sampler: Sampler) -> Rollout[TokenChat]:
        """One episode of the policy."""
        return await roll_out(
            self._episodes,
            row,
            partial(self._open, sampler),
            turn_tokens=self._options.turn_tokens,
            reflect=self._options.reflect,
        )

    async def search(self, row: TaskRow, sampler: Sampler, seed: int) -> Example | None:
        """A passing episode, if tree search finds one. It is no sample of the policy."""
        found = await search(
            self._episodes,
            row,
            partial(self._open, sampler),
            calls=self._options.search_calls,
            turn_tokens=self._options.turn_tokens,
            seed=seed,
        )
        return _as_example(found)

    async def replay(self, row: TaskRow, turns: Sequence[str]) -> Example | None:
        """Turns that pass, in the tokens that the policy would have to sample to write them."""
        remaining = iter(turns)

        async def recite(prompt: list[int], max_tokens: int, stops: tuple[str, ...]) -> Sampled:
            if (turn := next(remaining, None)) is None:
                return Sampled(())
            own = turn.removeprefix(row.prefill or "").removesuffix(row.suffix or "")
            text, stopped = cut_at_stop(own, stops)
            return Sampled(self._template.encode(text) + self._template.closing() * (not stopped))

        return _as_example(await roll_out(self._episodes, row, partial(self._open, recite)))

    def close(self) -> None:
        """End the workers."""
        self._episodes.close()
        self._scorer.close()


def _as_example(rollout: Rollout[TokenChat]) -> Example | None:
    if rollout.chat is None or rollout.verdict.status != "pass":
        return None
    mask = [0] * len(rollout.chat.ids)
    for start, end in rollout.chat.spans:
        mask[start:end] = [1] * (end - start)
    return Example(list(rollout.chat.prompt), list(rollout.chat.ids), mask)
