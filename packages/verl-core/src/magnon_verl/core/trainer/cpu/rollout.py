"""The rollout on a CPU: a server that gathers requests, and has the training worker sample them."""

import asyncio
from collections.abc import Sequence
from typing import Any, ClassVar

import ray
from verl.workers.rollout.base import _ROLLOUT_REGISTRY, BaseRollout
from verl.workers.rollout.replica import RolloutReplica, RolloutReplicaRegistry, TokenOutput

from magnon_verl.core.trainer.cpu.engine import CpuPolicyEngine
from magnon_verl.core.trainer.cpu.sampling import Request, Sampled, sample
from magnon_verl.core.trainer.rollout.agent_loop import CPU_ROLLOUT

# Requests arrive one by one. A batch is taken to be whole when none has come for this long.
_QUIET_S = 0.15


class SharedWeights(BaseRollout):
    """The training worker's side. It has no weights to send, and only notes their step."""

    step: ClassVar[int] = 0

    async def update_weights(self, weights: Any, global_steps: int = 0, **_: Any) -> None:
        SharedWeights.step = global_steps

    async def resume(self, tags: list[str]) -> None:
        pass

    async def release(self) -> None:
        pass


def _sample_in_worker(worker: Any, requests: Sequence[Request]) -> tuple[list[Sampled], int]:
    engine = CpuPolicyEngine.trained
    assert engine, "the policy is built before its rollout"
    tokenizer = engine.model_config.tokenizer
    ends = engine.module.generation_config.eos_token_id
    end_tokens = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
    return sample(engine.module.eval(), tokenizer, requests, end_tokens), SharedWeights.step


class BatchingServer:
    """Answers VeRL's calls to a rollout server."""

    def __init__(self, worker: Any, max_tokens: int) -> None:
        self._worker, self._max_tokens = worker, max_tokens
        self._waiting: list[tuple[Request, asyncio.Future[TokenOutput]]] = []
        self._serving: asyncio.Task[None] | None = None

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
            stops=tuple(filter(None, sampling_params.get("stop", ()))),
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
                results, step = await self._worker.__ray_call__.remote(
                    _sample_in_worker, [request for request, _ in batch]
                )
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


class CpuReplica(RolloutReplica):
    """It lists no servers, because VeRL would only tell them to free and reload memory."""

    async def launch_servers(self) -> None:
        server = ray.remote(BatchingServer).options(num_cpus=0, max_concurrency=100_000)
        self._server_handle = server.remote(self.workers[0], self.config.response_length)
        self._server_address = f"cpu-{self.replica_rank}"


RolloutReplicaRegistry.register(CPU_ROLLOUT, lambda: CpuReplica)
_ROLLOUT_REGISTRY[CPU_ROLLOUT, "async"] = f"{__name__}.{SharedWeights.__name__}"
