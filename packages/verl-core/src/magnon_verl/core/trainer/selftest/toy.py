"""A model, tasks and a recipe that are small enough to learn in a few steps."""

import json
from itertools import product
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

_END, _ANSWER = "<end>", "<answer>yes</answer>"
_WORDS = ("red", "green", "blue", "black")
# vLLM's attention kernels take only some sizes of head, and all of them take this one.
_HEAD_SIZE = 64


def write_recipe(folder: Path) -> Path:
    """Tasks that pass if an answer has the word in answer tags and ends in time."""
    prompts = [" ".join(words) for size in (1, 2, 3) for words in product(_WORDS, repeat=size)]
    rows = [{"id": f"toy-{n}", "reward": "format", "prompt": p} for n, p in enumerate(prompts)]
    tasks = folder / "tasks.jsonl"
    tasks.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    recipe = {
        "base_model": str(folder / "model"),
        "dataset": {"path": str(tasks), "test_size": 8},
        "reward_config": {"format.answer": "answer_tag"},
        "training": {
            "rollout_n": 16,
            "learning_rate": 3e-4,
            "kl_coeff": 0.001,
            # Not 1, so that a sampler or a trainer that ignores it shows.
            "temperature": 0.8,
            "max_prompt_tokens": 16,
            "max_response_tokens": 4,
            "micro_batch_tokens": 256,
        },
        # One CPU process would otherwise take the sampler's log-probabilities on trust.
        "verl": {"algorithm.rollout_correction.bypass_mode": False},
    }
    file = folder / "doctor.yaml"
    file.write_text(json.dumps(recipe, indent=2), encoding="utf-8")
    return file


def write_model(folder: Path, tensor_parallel: int) -> None:
    """A Llama of two layers and eight words, with random weights."""
    vocabulary = {word: id for id, word in enumerate((_END, _ANSWER, "ask", "say", *_WORDS))}
    words = Tokenizer(models.WordLevel(vocabulary, unk_token="say"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token=_END, pad_token=_END)
    tokenizer.chat_template = (
        "{% for message in messages %}{{ 'say' if message.role == 'assistant' else 'ask' }} "
        "{{ message.content }} <end> {% endfor %}{{ 'say' if add_generation_prompt }}"
    )
    tokenizer.save_pretrained(folder)
    heads = 2 * tensor_parallel
    config = LlamaConfig(
        vocab_size=len(vocabulary),
        hidden_size=heads * _HEAD_SIZE,
        intermediate_size=2 * heads * _HEAD_SIZE,
        num_attention_heads=heads,
        num_hidden_layers=2,
        max_position_embeddings=256,
        bos_token_id=None,
        eos_token_id=vocabulary[_END],
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        LlamaForCausalLM(config).save_pretrained(folder)
