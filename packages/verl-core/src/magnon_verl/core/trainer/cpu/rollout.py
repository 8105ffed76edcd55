"""The rollout of a run of one process: the training worker samples, from the weights it trains."""

from collections.abc import Sequence
from typing import Any, ClassVar

import ray
from verl.workers.rollout.base import BaseRollout

from magnon_verl.core.trainer.cpu.batching import SERVER_OPTIONS, BatchingServer
from magnon_verl.core.trainer.cpu.engine import CpuPolicyEngine
from magnon_verl.core.trainer.cpu.sampling import Request, Sampled, end_tokens, sample
from magnon_verl.core.trainer.rollout.settings import CPU_ROLLOUT
from magnon_verl.core.trainer.verl.cpu_support import ActorReplica, register_rollout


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
    ends = end_tokens(tokenizer, engine.module.generation_config)
    return sample(engine.module.eval(), tokenizer, requests, ends), SharedWeights.step


class ForwardingServer(BatchingServer):
    """A rollout server that hands each batch to the training worker."""

    def __init__(self, worker: Any, max_tokens: int) -> None:
        super().__init__(max_tokens)
        self._worker = worker

    async def sample_batch(self, requests: Sequence[Request]) -> tuple[list[Sampled], int]:
        results, step = await self._worker.__ray_call__.remote(_sample_in_worker, requests)
        return results, step


class CpuReplica(ActorReplica):
    """It lists no servers, because VeRL would only tell them to free and reload memory."""

    async def launch_servers(self) -> None:
        actor = ray.remote(ForwardingServer).options(**SERVER_OPTIONS)
        self.serve_with(actor.remote(self.workers[0], self.config.response_length))


register_rollout(CPU_ROLLOUT, CpuReplica, SharedWeights)
