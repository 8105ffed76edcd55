"""The policy's engine: VeRL's FSDP engine, with what we add to it on every device."""

from collections.abc import Callable
from typing import Any

from verl.utils import tensordict_utils
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithLMHead

from magnon_verl.core.trainer.verl.auxiliary_losses import AuxiliaryLosses


# An engine registered for a vendor is preferred to VeRL's own for the device.
@EngineRegistry.register("language_model", "fsdp2", device="cuda", vendor="nvidia")
class PolicyEngine(AuxiliaryLosses, FSDPEngineWithLMHead):
    """Options reach it as plain values in the batch."""

    def train_batch(self, data: Any, loss_function: Callable[..., Any]) -> Any:
        if option(data, "freeze_embeddings"):
            for table in (self.module.get_input_embeddings(), self.module.get_output_embeddings()):
                table.weight.requires_grad_(False)
        return super().train_batch(data, loss_function)


def option(batch: Any, name: str) -> Any:
    """A value that the trainer attached to a whole batch, or None."""
    return tensordict_utils.get_non_tensor_data(data=batch, key=name, default=None)
