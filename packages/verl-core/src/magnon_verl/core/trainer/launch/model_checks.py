"""Refuses a model that would fail only after Ray has started, or train on the wrong thing."""

import difflib
from typing import Any

from jinja2 import TemplateError
from transformers import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Message
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.trainer.launch.model_shape import empty_model, linear_layers
from magnon_verl.core.trainer.rollout.prompts import PromptEncoder

_MARK = "MAGNON0PROMPT"


def check_model(recipe: Recipe, model: Any, encoder: PromptEncoder, sharded: bool = False) -> None:
    """`model` is VeRL's model configuration, with the tokenizer and the model's own."""
    name, (architecture,) = recipe.base_model, model.hf_config.architectures
    if "ForCausalLM" not in architecture and "ForConditionalGeneration" not in architecture:
        raise InputError(
            f"base_model: {name} is a {architecture}, of which VeRL cannot save a checkpoint. It "
            "needs a class whose name ends in ForCausalLM."
        )
    if encoder.tokenizer.eos_token_id is None:
        raise InputError(f"base_model: the tokenizer of {name} has no eos_token.")
    has_critic = type(model.hf_config) in MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING
    if recipe.algorithm == "ppo" and not has_critic:
        raise InputError(
            f"base_model: transformers has no token classification class for {architecture}, so "
            "it cannot be PPO's critic."
        )
    _check_template(name, encoder)
    if recipe.lora.modules and "ForCausalLM" in architecture:
        _check_adapters(recipe, model, sharded)


def _check_template(name: str, encoder: PromptEncoder) -> None:
    if not encoder.tokenizer.chat_template:
        raise InputError(f"base_model: {name} has no chat template. Give one as chat_template.")
    try:
        text = encoder.render([Message(role="user", content=_MARK)])
    except TemplateError as error:
        raise InputError(f"chat_template: {error}") from None
    if _MARK not in text:
        raise InputError(
            f"chat_template: it leaves the user's message out, and gives {text[:80]!r}. It must be "
            "the text of a Jinja template, and not the name of a file."
        )


def _check_adapters(recipe: Recipe, model: Any, sharded: bool) -> None:
    """PEFT passes over a misspelt name, as long as another one matches."""
    empty = empty_model(model)
    # A tied output layer cannot be merged, and VeRL's FSDP2 wrapping crashes on an untied one.
    barred = empty.get_output_embeddings() if sharded or empty.config.tie_word_embeddings else None
    layers = [path for path, layer in linear_layers(empty).items() if layer is not barred]
    for name in recipe.lora.modules:
        if not any(path.endswith(f".{name}") for path in layers):
            known = sorted({path.rpartition(".")[2] for path in layers})
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise InputError(
                f"lora.modules: {name} cannot take an adapter.{hint} {recipe.base_model} has "
                f"{', '.join(known)}."
            )
