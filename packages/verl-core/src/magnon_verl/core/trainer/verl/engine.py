"""The policy's engine: VeRL's FSDP engine, with what we add to it on every device."""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from verl.utils import tensordict_utils
from verl.utils.torch_functional import (
    FLAH_ATTN_CROSS_ENTROPY_LOSS_AVAILABLE,
    logprobs_from_logits_v2,
)
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp import transformer_impl
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithLMHead

from magnon_verl.core.trainer.verl.auxiliary_losses import AuxiliaryLosses

_BLOCK_TOKENS = 1024


# An engine registered for a vendor is preferred to VeRL's own for the device.
@EngineRegistry.register("language_model", "fsdp2", device="cuda", vendor="nvidia")
class PolicyEngine(AuxiliaryLosses, FSDPEngineWithLMHead):
    """Options reach it as plain values in the batch."""

    def train_batch(self, data: Any, loss_function: Callable[..., Any]) -> Any:
        if option(data, "freeze_embeddings"):
            for table in (self.module.get_input_embeddings(), self.module.get_output_embeddings()):
                table.weight.requires_grad_(False)
        return super().train_batch(data, loss_function)

    def prepare_model_outputs(self, *args: Any, **kwargs: Any) -> Any:
        if FLAH_ATTN_CROSS_ENTROPY_LOSS_AVAILABLE:
            return super().prepare_model_outputs(*args, **kwargs)
        with patch.object(transformer_impl, "logprobs_from_logits", _log_probs_in_blocks):
            return super().prepare_model_outputs(*args, **kwargs)


def _log_probs_in_blocks(logits: Any, labels: Any, **_: Any) -> Any:
    """Without flash-attn, VeRL loops in Python over the first axis, here that of the tokens."""
    blocks = zip(logits.split(_BLOCK_TOKENS), labels.split(_BLOCK_TOKENS), strict=True)
    return torch.cat([logprobs_from_logits_v2(part[None], ids[None])[0] for part, ids in blocks])


def option(batch: Any, name: str) -> Any:
    """A value that the trainer attached to a whole batch, or None."""
    return tensordict_utils.get_non_tensor_data(data=batch, key=name, default=None)
