"""Tiny models, made on the spot, and a way to run `magnon-verl train` on them."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.runs import RunWriter
from magnon_verl.core.trainer.launch.preparation import prepare
from magnon_verl.core.trainer.launch.run_spec import Hardware, RunSpec
from magnon_verl.core.trainer.launch.tasks import gather_tasks

ROLLOUT = "verl.actor_rollout_ref.rollout"
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SMALL_RUN = {
    "dataset.train_size": 4,
    "dataset.test_size": 2,
    "training.max_steps": 2,
    "training.prompts_per_step": 4,
    "training.rollout_n": 4,
    "training.temperature": 1.0,
    "training.learning_rate": 1e-5,
    "warm_start.steps": 0,
    "chat_template": None,
    "cluster.device": "cpu",
    "cluster.reward_workers": 1,
}


def train_tokenizer(texts):
    """Merges run across words, so that the few texts it has seen become a few tokens each."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.train_from_iterator(
        texts,
        trainers.BpeTrainer(
            vocab_size=1500,
            min_frequency=2,
            max_token_length=48,
            special_tokens=["<|im_end|>", "<|im_start|>"],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        ),
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=CHAT_TEMPLATE,
    )


def half_memorise(model, examples):
    """Teach each example until it is sampled about every other time, so that groups differ."""
    import torch

    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(600):
        losses = []
        for example in examples:
            tokens = torch.tensor([example.prompt_ids + example.response_ids[:-1]])
            logits = model(tokens, logits_to_keep=len(example.response_ids)).logits[0]
            each = torch.nn.functional.cross_entropy(
                logits, torch.tensor(example.response_ids), reduction="none"
            )
            losses.append((each * torch.tensor(example.response_mask)).sum())
        if max(losses) < 1.0:
            return
        optimizer.zero_grad()
        sum(loss for loss in losses if loss > 0.7).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    pytest.fail(f"The tiny model did not learn its solutions: {losses}")


def build_tiny_model(recipe, folder):
    """A model that sometimes solves the recipe's training tasks, and the overrides to train it."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    from magnon_verl.core.trainer.rollout.prompts import PromptEncoder
    from magnon_verl.core.trainer.rollout.solutions import solution_examples

    splits = gather_tasks(recipe).splits
    rows = splits["train"] + splits["test"]
    texts = [message.content for row in rows for message in row.messages]
    for row in rows:
        texts += [row.solution] if isinstance(row.solution, str) else row.solution or []
    encoder = PromptEncoder(train_tokenizer(texts))
    examples = solution_examples(splits["train"], encoder, recipe)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=len(encoder.tokenizer),
            hidden_size=64,
            intermediate_size=128,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            max_position_embeddings=8192,
            bos_token_id=None,
            eos_token_id=encoder.tokenizer.eos_token_id,
        )
    )
    half_memorise(model, examples)
    model.save_pretrained(folder)
    encoder.tokenizer.save_pretrained(folder)
    return {
        "base_model": str(folder),
        "training.max_prompt_tokens": 4096,
        "training.max_response_tokens": 16 + 3 * max(len(e.response_ids) for e in examples) // 2,
    }


class Training:
    """One `magnon-verl train` command, on a tiny model that half knows the answers."""

    def __init__(self, recipe, overrides, folder):
        self.recipe = recipe
        self.directory = folder / "run"
        self.model = folder / "model"
        self.scratch = folder / "scratch"
        small = SMALL_RUN | overrides
        self.overrides = SMALL_RUN | build_tiny_model(load_recipe(recipe, small), self.model)
        self.overrides |= overrides

    def command(self, more=None):
        overrides = self.overrides | (more or {})
        words = [f"{key}={json.dumps(value)}" for key, value in overrides.items()]
        program = Path(sys.executable).with_name("magnon-verl")
        return [str(program), "train", str(self.recipe), *words, "--run-dir", str(self.directory)]

    def environment(self):
        self.scratch.mkdir(exist_ok=True)
        return {"OMP_NUM_THREADS": "1", **os.environ, "TMPDIR": str(self.scratch)}

    def start(self, more=None, prefix=(), **variables):
        return subprocess.Popen(
            [*prefix, *self.command(more)],
            env=self.environment() | variables,
            cwd=self.directory.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A shell's background jobs ignore Ctrl-C, and so would all that they start.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            text=True,
        )

    def run(self, more=None, prefix=(), **variables):
        with self.start(more, prefix, **variables) as process:
            try:
                output = process.communicate(timeout=1500)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, *output)

    def explain(self, result):
        log = self.directory / "train.log"
        return result.stderr + (log.read_text(errors="replace")[-6000:] if log.exists() else "")


@pytest.fixture(scope="session")
def training(tmp_path_factory):
    """Makes a `Training` from a recipe's name and overrides."""
    return lambda recipe, overrides: Training(recipe, overrides, tmp_path_factory.mktemp("train"))


@pytest.fixture
def planned(tmp_path):
    """Makes the `Session` of a dry run for GPUs, on `doctor`'s toy tasks and model.

    `model` is a transformers configuration that takes the toy's place. No weights are read.
    """
    from magnon_verl.core.trainer.launch.session import Session
    from magnon_verl.core.trainer.selftest import toy

    file = toy.write_recipe(tmp_path)
    toy.write_model(tmp_path / "model", tensor_parallel=1)

    def make(overrides=None, model=None, gpus=1, gpu=None):
        if model:
            model.save_pretrained(tmp_path / "model")
        recipe = load_recipe(file, overrides)
        run = prepare(recipe, RunWriter(tmp_path / "run"), dry_run=True)
        spec = RunSpec(recipe=recipe, run=run, dry_run=True)
        return Session(spec, Hardware(device="gpu", gpus_per_node=gpus, gpu=gpu))

    return make


@pytest.fixture(
    params=[
        ({"training.temperature": 2.5}, "training.temperature to be 2 at most"),
        ({f"{ROLLOUT}.val_kwargs.temperature": 3}, "validation.temperature to be 2 at most"),
        ({f"{ROLLOUT}.top_p": 0}, "top_p to be above 0"),
        ({f"{ROLLOUT}.top_k": -2}, "top_k to be a whole number"),
        ({f"{ROLLOUT}.gpu_memory_utilization": 80}, "gpu_memory_utilization to be above 0"),
        ({f"{ROLLOUT}.max_num_batched_tokens": 64}, "max_num_batched_tokens to be max_num_seqs"),
        ({f"{ROLLOUT}.max_model_len": 2}, "max_model_len to be above"),
        ({"cluster.tensor_parallel": 4}, "cannot divide 2 attention heads.* It can be 1, 2."),
    ],
    ids=lambda case: next(iter(case[0])).removeprefix(ROLLOUT),
)
def refused_by_vllm(request):
    """Overrides that vLLM would refuse, and what we say about them before it starts."""
    return request.param
