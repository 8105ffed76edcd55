"""The trainer's start-up against stock VeRL's, and its CPU update against a plain batch."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import torch
from _measure import measure
from _tables import publish
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from magnon_verl.core.machinery.folders import cache_folder
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.trainer.cpu.prefix_tree import response_logits
from magnon_verl.core.trainer.launch.tasks import gather_tasks
from magnon_verl.core.trainer.rollout.prompts import PromptEncoder

LOOPBACK = [sys.executable, Path(__file__).parents[1] / "tests" / "loopback.py"]
GROUP, ANSWER_TOKENS = 8, 8
STOCK = (
    "magnon.run_dir=null ray_kwargs.ray_init.num_cpus=8 +ray_kwargs.ray_init.num_gpus=1 "
    "+ray_kwargs.ray_init.include_dashboard=false actor_rollout_ref.rollout.agent.num_workers=1"
)


def start_up(tokenizer, folder, with_stock):
    """One step of a model so small that only start-up is left."""
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    settings = {
        "base_model": folder / "model",
        "dataset.test_size": 2,
        "training.max_steps": 1,
        "training.prompts_per_step": 2,
        "cluster.device": "cpu",
    }
    train = [Path(sys.executable).with_name("magnon-verl"), "train", "grpo_eda_quickstart"]
    train += [*(f"{key}={value}" for key, value in settings.items()), "--run-dir", folder / "run"]
    imports = "import magnon_verl.core.trainer.launch.session"
    commands = {
        "importing torch, Ray and VeRL once": [sys.executable, "-c", imports],
        "`magnon-verl train`": train,
    }
    if with_stock:
        commands["stock `main_ppo`, same configuration"] = [
            *(sys.executable, "-m", "verl.trainer.main_ppo"),
            *("--config-path", folder / "run", "--config-name", "verl", *STOCK.split()),
        ]
    # With this file at home, stock Ray does not ask cloud metadata services where it is running.
    (folder / "ray_bootstrap_config.yaml").write_text(json.dumps({}))
    variables = os.environ | {
        "HOME": str(folder),
        "MAGNON_VERL_CACHE": str(cache_folder()),
        "VERL_PLATFORM": "cpu",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    rows = []
    for name, command in commands.items():
        cost = measure([*LOOPBACK, *command], env=variables, cwd=folder, stderr=subprocess.STDOUT)
        times = (f"{cost[key]:.0f} s" for key in ("wall_s", "cpu_s"))
        rows.append([name, *times, f"{cost['peak_gib']:.1f} GiB"])
    return ["start, one tiny step and exit", "wall time", "CPU time", "peak memory"], rows


def update(recipe, tokenizer, groups):
    """Forward and backward over quickstart prompts, with random answers that share nothing."""
    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(recipe.base_model, dtype=torch.float32)
    rng, encoder = Random(0), PromptEncoder(tokenizer)
    batches = [
        [encoder.prompt(row) + rng.sample(range(1000), ANSWER_TOKENS) for _ in range(GROUP)]
        for row in gather_tasks(recipe).splits["train"][:groups]
    ]

    def plain():
        for batch in batches:
            logits = model(torch.tensor(batch)[:, :-1], logits_to_keep=ANSWER_TOKENS).logits
            logits.logsumexp(-1).sum().backward()

    def shared():
        sequences = [tokens for batch in batches for tokens in batch]
        starts = [len(tokens) - ANSWER_TOKENS for tokens in sequences]
        response_logits(model, sequences, starts)[0].logsumexp(-1).sum().backward()

    rows = []
    for name, work in {"each prompt computed once": shared, "a plain batch": plain}.items():
        started = time.process_time()
        work()
        rows.append([name, f"{time.process_time() - started:.1f} s"])
    return [f"SmolLM2-135M's gradient, {groups} groups of {GROUP}", "CPU time"], rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave stock VeRL out, and only print")
    quick = parser.parse_args().quick
    show = print if quick else publish
    recipe = load_recipe("grpo_eda_quickstart")
    tokenizer = AutoTokenizer.from_pretrained(recipe.base_model)
    with tempfile.TemporaryDirectory() as folder:
        show("trainer-start", *start_up(tokenizer, Path(folder), with_stock=not quick))
    show("trainer-update", *update(recipe, tokenizer, groups=1 if quick else 3))


if __name__ == "__main__":
    main()
