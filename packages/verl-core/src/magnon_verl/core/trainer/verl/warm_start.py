"""Supervised steps on known solutions, on VeRL's engine, so that RL has passes to begin from."""

import shutil
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any

import ray
import torch
from verl.single_controller.ray import RayClassWithInitArgs, RayResourcePool, RayWorkerGroup
from verl.trainer.config import CheckpointConfig
from verl.utils import tensordict_utils
from verl.utils.config import omega_conf_to_dataclass
from verl.workers.engine_workers import TrainingWorkerConfig
from verl.workers.utils.padding import no_padding_2_padding

from magnon_verl.core.recipes.schema import WarmStart
from magnon_verl.core.runs.weights import make_loadable
from magnon_verl.core.trainer.rollout.prompts import Example
from magnon_verl.core.trainer.rollout.settings import GlueSettings
from magnon_verl.core.trainer.verl.workers import EngineWorker

_RELEASE_S = 60


def likelihood_loss(model_output: Any, data: Any, dp_group: Any = None) -> tuple[Any, Any]:
    """The negative log-likelihood of the unmasked response tokens, averaged over the batch."""
    log_probs = no_padding_2_padding(model_output["log_probs"], data)
    mask = data["response_mask"].to_padded_tensor(0)
    return -(log_probs * mask).sum() / data["batch_num_tokens"] * data["dp_size"], {}


def as_batch(examples: Sequence[Example], **options: Any) -> Any:
    """Examples in the layout of VeRL's RL batches."""

    def ragged(rows: Any) -> Any:
        return torch.nested.as_nested_tensor(
            [torch.tensor(row) for row in rows], layout=torch.jagged
        )

    whole = [example.prompt_ids + example.response_ids for example in examples]
    mask = [example.response_mask for example in examples]
    tensors = {
        "prompts": ragged(example.prompt_ids for example in examples),
        "responses": ragged(example.response_ids for example in examples),
        "input_ids": ragged(whole),
        "position_ids": ragged(range(len(tokens)) for tokens in whole),
        "response_mask": ragged(mask),
        "loss_mask": ragged(mask),
    }
    return tensordict_utils.get_tensordict(tensors, {"temperature": 1.0, **options})


def warm_start(config: Any, plan: WarmStart, examples: Sequence[Example], folder: Path) -> None:
    """Train the configured model on the examples, and leave it in `folder`."""
    devices = [config.trainer.n_gpus_per_node] * config.trainer.nnodes
    free_gpus = ray.available_resources().get("GPU", 0)
    pool = RayResourcePool(process_on_nodes=devices, name_prefix="warm_start", max_colocate_count=1)
    workers = RayWorkerGroup(
        resource_pool=pool,
        ray_cls_with_init=RayClassWithInitArgs(
            ray.remote(EngineWorker), config=_worker_config(config, plan)
        ),
        device_name=config.trainer.device,
    )
    workers.set_loss_fn(loss_fn=likelihood_loss)
    workers.reset()
    stream = cycle(Random(config.data.seed).sample(examples, len(examples)))
    size = -(-plan.batch_size // sum(devices)) * sum(devices)
    for step in range(1, plan.steps + 1):
        batch = as_batch(
            list(islice(stream, size)),
            freeze_embeddings=GlueSettings.of(config).freeze_embeddings,
        )
        metrics = tensordict_utils.get(workers.train_batch(batch).get(), "metrics")
        print(f"warm start step {step}: loss {metrics['loss']:.4f}", flush=True)
    staged = folder.with_suffix(".partial")
    workers.save_checkpoint(str(staged))
    make_loadable(staged / "huggingface")
    shutil.rmtree(folder, ignore_errors=True)
    (staged / "huggingface").rename(folder)
    shutil.rmtree(staged)
    for worker in workers.workers:
        ray.kill(worker)
    for group in pool.pgs:
        ray.util.remove_placement_group(group)
    _wait_for_gpus(free_gpus)


def _worker_config(config: Any, plan: WarmStart) -> Any:
    actor = omega_conf_to_dataclass(config.actor_rollout_ref.actor)
    actor.engine.use_dynamic_bsz = actor.use_dynamic_bsz
    actor.engine.micro_batch_size_per_gpu = actor.ppo_micro_batch_size_per_gpu
    actor.engine.max_token_len_per_gpu = actor.ppo_max_token_len_per_gpu
    optimizer = config.actor_rollout_ref.actor.optim.copy()
    optimizer.lr, optimizer.total_training_steps = plan.learning_rate, plan.steps
    optimizer.lr_scheduler_type, optimizer.lr_warmup_steps = "constant", 0
    optimizer.lr_warmup_steps_ratio = 0.0
    model = config.actor_rollout_ref.model.copy()
    model.lora_rank = 0
    return TrainingWorkerConfig(
        model_type="language_model",
        model_config=omega_conf_to_dataclass(model),
        engine_config=actor.engine,
        optimizer_config=omega_conf_to_dataclass(optimizer),
        checkpoint_config=CheckpointConfig(save_contents=["hf_model"]),
    )


def _wait_for_gpus(count: float) -> None:
    """Ray frees resources a moment after it is told to, and VeRL counts them at once."""
    deadline = time.monotonic() + _RELEASE_S
    while ray.available_resources().get("GPU", 0) < count and time.monotonic() < deadline:
        time.sleep(0.1)
