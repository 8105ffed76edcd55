"""Checkpoints of a LoRA run, whose `huggingface` folder holds an ordinary model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from peft.tuners.lora import Linear, LoraLayer
from torch import Tensor
from verl.utils.checkpoint.fsdp_checkpoint_manager import FSDPCheckpointManager
from verl.utils.fsdp_utils import get_fsdp_full_state_dict
from verl.utils.transformers_compat import drop_tied_target_keys

from magnon_verl.core.protocol.errors import InputError


class MergingCheckpoints(FSDPCheckpointManager):
    """VeRL would save PEFT's names there, and transformers load random weights in their place."""

    should_save_hf_model = False

    @classmethod
    def of(cls, engine: Any) -> Self:
        """For an engine that has built its model."""
        return cls(
            model=engine.module,
            optimizer=engine.optimizer,
            lr_scheduler=engine.lr_scheduler,
            processing_class=engine.model_config.get_processor(),
            checkpoint_config=engine.checkpoint_config,
            trust_remote_code=engine.model_config.trust_remote_code,
        )

    def save_checkpoint(self, local_path: str, *args: Any, **kwargs: Any) -> None:
        super().save_checkpoint(local_path, *args, **kwargs)
        if "hf_model" not in self.checkpoint_save_contents:
            return
        state = get_fsdp_full_state_dict(self.model, offload_to_cpu=True, rank0_only=True)
        if self.rank == 0:
            adapted = self.model.get_base_model()
            with torch.device("meta"):
                plain = type(adapted)(adapted.config)
            plain.generation_config = adapted.generation_config
            weights = merged_weights(state, self.model)
            drop_tied_target_keys(weights, plain, adapted.config)
            plain.save_pretrained(Path(local_path) / "huggingface", state_dict=weights)
        torch.distributed.barrier()


def refuse_unmergeable(model: Any) -> None:
    """Raise `InputError` now, and not at the first checkpoint."""
    tied = model.get_output_embeddings() if model.config.tie_word_embeddings else None
    for name, layer in model.named_modules():
        if isinstance(layer, LoraLayer) and (layer is tied or not isinstance(layer, Linear)):
            raise InputError(
                f"lora.modules: an adapter on {name.rpartition('.')[2]} cannot be merged. Name "
                "only linear layers that do not share their weights with the embeddings."
            )


def merged_weights(state: Mapping[str, Tensor], model: Any) -> dict[str, Tensor]:
    """A PEFT model's whole state under the plain model's names, with each adapter added in."""
    weights = {name: value for name, value in state.items() if ".lora_" not in name}
    for name, layer in model.named_modules():
        if not isinstance(layer, LoraLayer):
            continue
        down, up = (state[f"{name}.lora_{half}.default.weight"].float() for half in "AB")
        change = up @ down * layer.scaling["default"]
        base = weights[f"{name}.base_layer.weight"]
        change = change.T if layer.fan_in_fan_out else change
        weights[f"{name}.base_layer.weight"] = (base.float() + change).to(base.dtype)
    return {
        name.removeprefix("base_model.model.").replace(".base_layer.", "."): value
        for name, value in weights.items()
    }
