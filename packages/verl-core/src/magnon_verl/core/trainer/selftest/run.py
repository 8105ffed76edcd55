"""Trains the toy model twice, the second time from a checkpoint, and reports what that shows."""

import math
import platform
import time
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path

import torch
import transformers
import yaml
from pydantic import JsonValue

from magnon_verl.core.machinery.pool import usable_cores
from magnon_verl.core.protocol.errors import MagnonError
from magnon_verl.core.recipes import Recipe, load_recipe
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.trainer.launch.command import train
from magnon_verl.core.trainer.launch.gpus import describe_gpu
from magnon_verl.core.trainer.selftest import checks, toy
from magnon_verl.core.trainer.selftest.checks import Finding

_FIRST_STEPS, _RESUMED_STEPS = 8, 2
_LEAST_PROMPTS = 8
_PACKAGES = ("magnon-verl-core", "verl", "torch", "transformers", "ray", "vllm", "flash-attn")


def self_test(folder: Path, overrides: Mapping[str, JsonValue]) -> Iterator[Finding]:
    """Train in an empty folder, and give each finding as soon as it is known.

    `overrides` are recipe keys, such as `cluster.tensor_parallel` or `ray_address`.
    """
    transformers.logging.disable_progress_bar()
    file = toy.write_recipe(folder)
    asked = load_recipe(file, overrides)
    toy.write_model(folder / "model", asked.cluster.tensor_parallel)
    yield Finding(True, "software", _software())
    yield Finding(True, "machine", _machine())
    run, started = RunDirectory(folder / "run"), time.monotonic()
    settings = {"training.prompts_per_step": _prompts_per_step(asked), **overrides}
    for last_step in (_FIRST_STEPS, _FIRST_STEPS + _RESUMED_STEPS):
        try:
            train(load_recipe(file, settings | {"training.max_steps": last_step}), run.path)
        except MagnonError as error:
            name = "training" if last_step == _FIRST_STEPS else "resume"
            yield Finding(False, name, " ".join(str(error).split()))
            return
    yield Finding(True, "training", f"{_back_end(run)}; {time.monotonic() - started:.0f} s")
    steps = [record.metrics for record in run.metrics()]
    resumed = run.info().resumed_from
    yield checks.log_probs_match(steps)
    yield checks.weights_arrive(steps)
    yield checks.reward_is_learned(steps[:_FIRST_STEPS])
    yield checks.run_resumes(steps, _FIRST_STEPS, resumed.step if resumed else None)
    try:
        yield checks.model_exports(run, folder / "export")
    except MagnonError as error:
        yield Finding(False, "export", str(error))


def _prompts_per_step(recipe: Recipe) -> int:
    """A number that divides among the training ranks, however many they are."""
    cluster = recipe.cluster
    here = torch.cuda.device_count() - cluster.rollout_gpus_per_node
    ranks = cluster.nodes * (cluster.gpus_per_node or max(here, cluster.cpu_ranks))
    return ranks * math.ceil(_LEAST_PROMPTS / ranks)


def _software() -> str:
    installed = {(found.name or "").replace("_", "-"): found for found in metadata.distributions()}
    versions = [f"{name} {installed[name].version}" for name in _PACKAGES if name in installed]
    return ", ".join([f"Python {platform.python_version()}", *versions])


def _machine() -> str:
    gpus = "no GPU"
    if gpu := describe_gpu():
        count = torch.cuda.device_count()
        gpus = f"{count} x {gpu.name} ({gpu.memory_gib:.0f} GiB), CUDA {torch.version.cuda}"
    return f"{platform.system()} {platform.release()}, {usable_cores()} cores, {gpus}"


def _back_end(run: RunDirectory) -> str:
    config = yaml.safe_load((run.path / "verl.yaml").read_bytes())
    trainer, roles = config["trainer"], config["actor_rollout_ref"]
    ranks = trainer["nnodes"] * trainer["n_gpus_per_node"]
    plain = trainer["device"] == "cpu" and ranks == 1
    engine = "one process" if plain else f"{roles['actor']['strategy']} on {ranks} ranks"
    attention = roles["model"]["override_config"].get("attn_implementation", "flash attention")
    sampler = roles["rollout"]["name"]
    return f"{run.info().device.upper()}, {engine}, {attention}, sampled by {sampler}"
