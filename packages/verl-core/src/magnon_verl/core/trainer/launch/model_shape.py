"""The sizes of a model, from its configuration alone."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import torch
from verl.utils.model import get_hf_auto_model_class

from magnon_verl.core.protocol.errors import InputError


def empty_model(model: Any) -> Any:
    """The model of VeRL's model configuration, with no weights and so in no memory."""
    try:
        with torch.device("meta"):
            return get_hf_auto_model_class(model.hf_config).from_config(
                copy.deepcopy(model.hf_config),
                attn_implementation="eager",
                trust_remote_code=model.trust_remote_code,
            )
    except Exception as error:
        cause = " ".join(str(error).split())[:400]
        raise InputError(f"base_model: transformers cannot build {model.path}: {cause}") from None


def linear_layers(empty: Any) -> dict[str, Any]:
    """Each linear layer by its path, which starts with a dot."""
    return {
        f".{path}": layer
        for path, layer in empty.named_modules()
        if isinstance(layer, torch.nn.Linear)
    }


@dataclass(frozen=True)
class ModelShape:
    """What decides the memory that a model needs, and how it can be divided among GPUs."""

    parameters: int
    trained: int
    """The parameters that get gradients: all, or those of LoRA's adapters."""
    layers: int
    hidden: int
    vocabulary: int
    heads: int
    kv_heads: int
    head_size: int

    @classmethod
    def of(cls, empty: Any, model: Any) -> Self:
        """From `empty_model`'s result, and VeRL's model configuration."""
        text = empty.config.get_text_config()
        parameters = sum(weights.numel() for weights in empty.parameters())
        heads = getattr(text, "num_attention_heads", 1)
        return cls(
            parameters=parameters,
            trained=_adapter_size(empty, model) if model.lora_rank else parameters,
            layers=text.num_hidden_layers,
            hidden=text.hidden_size,
            vocabulary=text.vocab_size,
            heads=heads,
            kv_heads=getattr(text, "num_key_value_heads", None) or heads,
            head_size=getattr(text, "head_dim", None) or text.hidden_size // heads,
        )


def _adapter_size(empty: Any, model: Any) -> int:
    every = isinstance(model.target_modules, str)
    endings = () if every else tuple(f".{name}" for name in model.target_modules)
    return sum(
        model.lora_rank * (layer.in_features + layer.out_features)
        for path, layer in linear_layers(empty).items()
        if path.endswith(endings) or (every and layer is not empty.get_output_embeddings())
    )
