"""The private members of VeRL that training on a CPU has to touch."""

from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.distributed.fsdp import CPUOffloadPolicy
from verl.workers.engine.fsdp import transformer_impl
from verl.workers.rollout.base import _ROLLOUT_REGISTRY
from verl.workers.rollout.replica import RolloutReplica, RolloutReplicaRegistry

_Base: Any = object


class Unsharded(_Base):
    """Mixin that makes an FSDP engine a plain float32 model, for a run of one process."""

    def _build_fsdp_module(self, module: Any) -> Any:
        self._autocast_dtype = torch.float32
        return module

    def to(
        self, device: str, model: bool = True, optimizer: bool = True, grad: bool = True
    ) -> None:
        pass

    def save_checkpoint(
        self,
        local_path: str,
        hdfs_path: str | None = None,
        global_step: int = 0,
        max_ckpt_to_keep: int | None = None,
    ) -> None:
        self.checkpoint_manager.save_checkpoint(
            local_path, hdfs_path, global_step, max_ckpt_to_keep
        )


class Unpinned(_Base):
    """Mixin that lets an FSDP engine offload without pinned memory, which only CUDA provides."""

    def _build_fsdp_module(self, module: Any) -> Any:
        unpinned = partial(CPUOffloadPolicy, pin_memory=False)
        with patch.object(transformer_impl, "CPUOffloadPolicy", lambda **_: unpinned()):
            return super()._build_fsdp_module(module)


class ActorReplica(RolloutReplica):
    """A rollout replica whose server is a Ray actor with no address."""

    def serve_with(self, server: Any) -> None:
        """Have VeRL send this replica's requests to the actor."""
        self._server_handle = server
        self._server_address = f"cpu-{self.replica_rank}"


def register_rollout(name: str, replica: type, adapter: type) -> None:
    """Make `rollout.name` accept a name. `adapter` is the rollout's side in a training worker."""
    RolloutReplicaRegistry.register(name, lambda: replica)
    _ROLLOUT_REGISTRY[name, "async"] = f"{adapter.__module__}.{adapter.__name__}"
