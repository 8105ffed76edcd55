"""The GPUs' way of training, on several CPU processes.

The engines are the GPUs' own. In vLLM's place, each rank has a sampler process that behaves as
VeRL has vLLM behave: it starts with random weights, loses its weights when it sleeps, and knows
only what the trainer sends it.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import ray
import torch
from transformers import AutoModelForCausalLM
from verl.utils.config import omega_conf_to_dataclass
from verl.utils.torch_dtypes import PrecisionType
from verl.workers.engine import EngineRegistry
from verl.workers.rollout.base import BaseRollout

from magnon_verl.core.trainer.cpu.batching import SERVER_OPTIONS, BatchingServer
from magnon_verl.core.trainer.cpu.sampling import Request, Sampled, end_tokens, sample
from magnon_verl.core.trainer.rollout.settings import SHARDED_ENGINES, SHARDED_ROLLOUT
from magnon_verl.core.trainer.verl.cpu_support import ActorReplica, Unpinned, register_rollout
from magnon_verl.core.trainer.verl.critic import ValueEngine
from magnon_verl.core.trainer.verl.engine import PolicyEngine


@EngineRegistry.register("language_model", "fsdp2", device="cpu", vendor=SHARDED_ENGINES)
class ShardedPolicyEngine(Unpinned, PolicyEngine):
    """The policy and the reference model, under FSDP2."""


@EngineRegistry.register("value_model", "fsdp2", device="cpu", vendor=SHARDED_ENGINES)
class ShardedValueEngine(Unpinned, ValueEngine):
    """The critic, under FSDP2."""


class SamplerServer(BatchingServer):
    """A rollout server with its own copy of the model, in the rollout's precision."""

    def __init__(self, config: Any, model_config: Any) -> None:
        super().__init__(config.response_length)
        model = omega_conf_to_dataclass(model_config)
        self._tokenizer = model.tokenizer
        self._model = AutoModelForCausalLM.from_config(
            model.hf_config,
            dtype=PrecisionType.to_dtype(config.dtype),
            trust_remote_code=model.trust_remote_code,
        ).eval()
        self._end_tokens = end_tokens(model.tokenizer, model.generation_config)
        self._step: int | None = None

    async def load_weights(self, weights: dict[str, torch.Tensor], step: int) -> None:
        """Take the whole model's weights, as they are after `step`."""
        self._model.load_state_dict(weights)
        self._step = step

    async def sleep(self) -> None:
        """Forget the weights."""
        self._step = None

    async def sample_batch(self, requests: Sequence[Request]) -> tuple[list[Sampled], int]:
        if self._step is None:
            raise RuntimeError("The sampler was asked to generate while it has no weights.")
        return sample(self._model, self._tokenizer, requests, self._end_tokens), self._step


class SentWeights(BaseRollout):
    """The training worker's side. It gathers the shards, and sends them to its rank's sampler."""

    async def update_weights(
        self, weights: Iterable[tuple[str, torch.Tensor]], global_steps: int = 0, **_: Any
    ) -> None:
        whole = {name: tensor.detach().clone() for name, tensor in weights}
        server = ray.get_actor(_server_name(int(os.environ["RANK"])))
        await server.load_weights.remote(whole, global_steps)

    async def resume(self, tags: list[str]) -> None:
        pass

    async def release(self) -> None:
        pass


class SamplerReplica(ActorReplica):
    """Starts one rank's sampler."""

    async def launch_servers(self) -> None:
        name = _server_name(self.replica_rank)
        actor = ray.remote(SamplerServer).options(name=name, **SERVER_OPTIONS)
        self.servers = [actor.remote(self.config, self.model_config)]
        self.serve_with(self.servers[0])


def _server_name(rank: int) -> str:
    return f"cpu_sampler_{rank}"


register_rollout(SHARDED_ROLLOUT, SamplerReplica, SentWeights)
