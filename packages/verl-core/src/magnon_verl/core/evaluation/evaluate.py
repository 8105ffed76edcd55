"""Samples a model on tasks, many at a time, and stores each result as it comes."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from magnon_verl.core.chat import PromptRefused
from magnon_verl.core.episodes.chat import TurnForm
from magnon_verl.core.episodes.live import Episodes
from magnon_verl.core.episodes.rollout import roll_out
from magnon_verl.core.episodes.search import search
from magnon_verl.core.evaluation.policy import Policy, Sampling
from magnon_verl.core.evaluation.results import Result, digest
from magnon_verl.core.protocol.errors import InfrastructureError
from magnon_verl.core.protocol.rows import Message, TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.backend import ScoringBackend

_GIVE_UP_AFTER = 8
_GIVE_UP_TASKS = 3


@dataclass(frozen=True)
class Evaluator:
    """Answers to single-turn rows go to `backend`; multi-turn rows are played in `episodes`."""

    policy: Policy
    sampling: Sampling
    backend: ScoringBackend
    episodes: Episodes
    concurrency: int = 16
    reflect: bool = False
    search_calls: int = 0
    system_prompt: str | None = None

    async def run(
        self, wanted: Sequence[tuple[TaskRow, int]], store: Callable[[Result], None]
    ) -> None:
        """Take these samples. If the model fails on task after task, that failure is raised."""
        # A sample that is being scored leaves its place at the model to another.
        places, queue = asyncio.Semaphore(self.concurrency), iter(wanted)
        failures: list[str] = []
        tasks = len({row.id for row, _ in wanted})

        async def work(queue: Iterator[tuple[TaskRow, int]]) -> None:
            for row, number in queue:
                try:
                    store(await self._sample(row, number, places))
                    failures.clear()
                except PromptRefused as error:
                    store(_result(row, number, Verdict.error(error.reason, str(error)), ""))
                except InfrastructureError as error:
                    store(_result(row, number, Verdict.error(error.reason, str(error)), ""))
                    failures.append(row.id)
                    # The samples of a task come in a row, and the server may fail on just that one.
                    widely = len(set(failures)) >= min(_GIVE_UP_TASKS, tasks)
                    if widely and len(failures) >= min(_GIVE_UP_AFTER, len(wanted)):
                        raise

        workers = [asyncio.create_task(work(queue)) for _ in range(2 * self.concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)

    async def _sample(self, row: TaskRow, number: int, places: asyncio.Semaphore) -> Result:
        seed = Random(f"{self.sampling.seed}/{row.id}/{number}").getrandbits(31)
        if row.env is not None:
            async with places:
                return await self._episode(row, number, seed)
        form = TurnForm.of(row, max_tokens=self.sampling.max_tokens)
        prompt = row.with_system_prompt(self.system_prompt).messages
        async with places:
            spoken = await self.policy.open(prompt, seed).speak(form)
        if spoken is None:
            feedback = "The prompt and --max-tokens do not fit the model's context."
            return _result(row, number, Verdict.error("prompt_too_long", feedback), "")
        turn = spoken[0]
        verdict = await asyncio.wrap_future(self.backend.submit(row.answered(turn.text)))
        messages = (*prompt, Message(role="assistant", content=turn.text))
        return _result(
            row, number, verdict, turn.text, finish_reason=turn.finish_reason, messages=messages
        )

    async def _episode(self, row: TaskRow, number: int, seed: int) -> Result:
        open_chat, tokens = partial(self.policy.open, seed=seed), self.sampling.max_tokens
        shown = row.with_system_prompt(self.system_prompt)
        if calls := self.search_calls:
            rollout = await search(
                self.episodes, shown, open_chat, calls=calls, turn_tokens=tokens, seed=seed
            )
        else:
            rollout = await roll_out(
                self.episodes, shown, open_chat, turn_tokens=tokens, reflect=self.reflect
            )
        return _result(
            row,
            number,
            rollout.verdict,
            rollout.episode.turns,
            finish_reason=rollout.finish_reason,
            step_rewards=rollout.episode.step_rewards,
            policy_calls=rollout.policy_calls,
            searched=bool(calls),
            messages=rollout.messages,
        )


def _result(
    row: TaskRow, number: int, verdict: Verdict, response: str | tuple[str, ...], **more: object
) -> Result:
    names = {"id": f"{row.id}/{number}", "task_id": row.id, "task_digest": digest(row)}
    fields = {"sample": number, "response": response, "tags": row.tags}
    found = verdict.details.get("benchmark_passed")
    theirs = {"benchmark_passed": found} if isinstance(found, bool) else {}
    return Result.model_validate({**dict(verdict), **names, **fields, **theirs, **more})
