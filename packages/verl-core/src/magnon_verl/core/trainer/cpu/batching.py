"""Takes VeRL's requests to a rollout server one by one, and samples them in batches."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from verl.workers.rollout.replica import TokenOutput

from magnon_verl.core.trainer.cpu.sampling import Request, Sampled

# A batch is taken to be whole when no request has come for this long.
_QUIET_S = 0.15
SERVER_OPTIONS = {"num_cpus": 0, "max_concurrency": 100_000}
"""For a server's Ray actor."""


class BatchingServer(ABC):
    """A rollout server. A subclass says where the model is."""

    def __init__(self, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._waiting: list[tuple[Request, asyncio.Future[TokenOutput]]] = []
        self._serving: asyncio.Task[None] | None = None

    @abstractmethod
    async def sample_batch(self, requests: Sequence[Request]) -> tuple[list[Sampled], int]:
        """A continuation for each request, and the step of the weights that sampled them."""

    async def generate(
        self, prompt_ids: list[int], sampling_params: dict[str, Any], **_: Any
    ) -> TokenOutput:
        """Continue one prompt. The parameters have vLLM's names."""
        request = Request(
            prompt_ids=prompt_ids,
            max_tokens=sampling_params.get("max_tokens", self._max_tokens),
            temperature=sampling_params.get("temperature", 1.0),
            top_k=sampling_params.get("top_k", -1),
            top_p=sampling_params.get("top_p", 1.0),
            stops=tuple(sampling_params.get("stop", ())),
            stop_tokens=tuple(sampling_params.get("stop_token_ids", ())),
            seed=sampling_params.get("seed"),
        )
        answer: asyncio.Future[TokenOutput] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, answer))
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return await answer

    async def _serve(self) -> None:
        while count := len(self._waiting):
            await asyncio.sleep(_QUIET_S)
            if len(self._waiting) > count:
                continue
            batch, self._waiting = self._waiting, []
            try:
                results, step = await self.sample_batch([request for request, _ in batch])
            except Exception as error:
                for _, answer in batch:
                    answer.set_exception(error)
                continue
            for (_, answer), result in zip(batch, results, strict=True):
                answer.set_result(
                    TokenOutput(
                        token_ids=result.token_ids,
                        log_probs=result.log_probs,
                        stop_reason="completed",
                        extra_fields={"global_steps": step},
                    )
                )
