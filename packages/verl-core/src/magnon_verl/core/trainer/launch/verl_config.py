"""Builds VeRL's configuration from a recipe. A CPU and a GPU cluster differ only here."""

import difflib
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from importlib.util import find_spec
from typing import Any

from hydra import compose, initialize_config_module
from omegaconf import DictConfig, OmegaConf, open_dict
from verl.trainer.ppo.utils import need_critic, need_reference_policy
from verl.utils.config import omega_conf_to_dataclass, validate_config

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.recipes.schema import EpisodeOptions
from magnon_verl.core.runs.records import validation_sampling
from magnon_verl.core.trainer.launch.algorithm_config import (
    algorithm_settings,
    check_engine,
    without_critic_model,
)
from magnon_verl.core.trainer.launch.run_spec import Hardware, RunSpec
from magnon_verl.core.trainer.launch.vllm_checks import check_rollout
from magnon_verl.core.trainer.rollout.agent_loop import AGENT_LOOP
from magnon_verl.core.trainer.rollout.settings import CPU_ROLLOUT, SHARDED_ROLLOUT, GlueSettings
from magnon_verl.core.trainer.verl.advantages import GRPO

WANDB_PROJECT = "magnon-verl"

_MODEL, _ACTOR = "actor_rollout_ref.model", "actor_rollout_ref.actor"
_ROLLOUT, _REFERENCE = "actor_rollout_ref.rollout", "actor_rollout_ref.ref"
_ABSENT = object()

GLUE = {
    f"{_MODEL}.external_lib": "magnon_verl.core.trainer.glue",
    f"{_ROLLOUT}.agent.default_agent_loop": AGENT_LOOP,
    "algorithm.adv_estimator": GRPO,
    "reward.num_workers": 0,
}
"""All that stock VeRL needs in order to use our rewards."""

CPU = {
    "trainer.device": "cpu",
    "trainer.n_gpus_per_node": 1,
    f"{_MODEL}.override_config.attn_implementation": "sdpa",
    f"{_MODEL}.use_remove_padding": False,
    f"{_MODEL}.enable_gradient_checkpointing": False,
    f"{_ACTOR}.strategy": "fsdp2",
    f"{_ACTOR}.fsdp_config.use_torch_compile": False,
    f"{_ACTOR}.optim.override_optimizer_config": {"fused": True},
    f"{_REFERENCE}.fsdp_config.use_torch_compile": False,
    f"{_ROLLOUT}.name": CPU_ROLLOUT,
    f"{_ROLLOUT}.tensor_model_parallel_size": 1,
    f"{_ROLLOUT}.free_cache_engine": False,
    # The policy itself generates, so its log-probs need not be computed again.
    "algorithm.rollout_correction.bypass_mode": True,
    "transfer_queue.backend.SimpleStorage.num_data_storage_units": 1,
}
"""For a run of one process."""

_SHARDED_CPU = {
    "trainer.device": "cpu",
    f"{_MODEL}.override_config.attn_implementation": "sdpa",
    f"{_ACTOR}.fsdp_config.use_torch_compile": False,
    f"{_REFERENCE}.fsdp_config.use_torch_compile": False,
    f"{_ROLLOUT}.name": SHARDED_ROLLOUT,
    f"{_ROLLOUT}.tensor_model_parallel_size": 1,
    "transfer_queue.backend.SimpleStorage.num_data_storage_units": 2,
}
"""All that several CPU ranks do otherwise than GPUs."""


def build_config(
    spec: RunSpec, hardware: Hardware, for_model: Mapping[str, Any] | None = None
) -> DictConfig:
    """The whole configuration, accepted by VeRL's own validation.

    `for_model` holds the settings that follow from the model. The recipe's `verl` goes over them.
    """
    with initialize_config_module("verl.trainer.config", version_base=None):
        config = compose("ppo_trainer")
    with open_dict(config):
        chosen = _algorithm(spec) | algorithm_settings(spec.recipe)
        settings = GLUE | _run(spec, hardware) | chosen | _device(spec, hardware)
        for key, value in {**settings, **(for_model or {})}.items():
            OmegaConf.update(config, key, value, force_add=True)
        _pass_through(config, spec.recipe.verl)
    try:
        OmegaConf.resolve(config)
        with redirect_stdout(sys.stderr):
            checked = without_critic_model(config)
            validate_config(checked, need_reference_policy(config), need_critic(config))
        omega_conf_to_dataclass(config.actor_rollout_ref.rollout)
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"VeRL refuses this configuration: {cause}") from None
    GlueSettings.of(config)
    check_engine(spec.recipe, config)
    if config.actor_rollout_ref.rollout.name == "vllm":
        check_rollout(config.actor_rollout_ref.rollout)
    return config


def _run(spec: RunSpec, hardware: Hardware) -> dict[str, Any]:
    recipe, run = spec.recipe, spec.run
    training = recipe.training
    agent_workers = recipe.cluster.agent_workers
    if agent_workers is None and not (hardware.sharded or recipe.ray_address):
        agent_workers = 0
    glue = GlueSettings(
        agent_workers=agent_workers,
        truncated=training.truncated,
        length_penalty=training.length_penalty,
        reward_router=recipe.reward_router,
        reward_workers=recipe.cluster.reward_workers,
        reward_settings=recipe.scoring_settings,
        episodes=EpisodeOptions(**recipe.env.model_dump(exclude={"name", "settings"})),
        run_dir=run.directory,
        keep_checkpoints=training.keep_checkpoints,
        freeze_embeddings=training.freeze_embeddings,
    )
    return {
        "magnon": glue.model_dump(mode="json"),
        f"{_MODEL}.path": str(run.base_model.path),
        f"{_MODEL}.custom_chat_template": recipe.chat_template,
        f"{_ACTOR}.checkpoint.save_contents": ["model", "optimizer", "extra", "hf_model"],
        "data.custom_cls": {
            "path": "pkg://magnon_verl.core.trainer.rollout.dataset",
            "name": "TaskDataset",
        },
        "data.train_files": str(spec.directory.data_folder / "train.jsonl"),
        "data.val_files": str(spec.directory.data_folder / "test.jsonl"),
        "data.dataloader_num_workers": 0,
        "trainer.project_name": WANDB_PROJECT,
        "trainer.experiment_name": run.directory.name,
        "trainer.logger": ["console", "wandb"] if spec.wandb else ["console"],
        "trainer.default_local_dir": str(spec.directory.checkpoints_folder),
        "trainer.save_freq": training.save_every,
        "trainer.test_freq": training.validate_every,
        "trainer.val_before_train": run.resumed_from is None,
        "trainer.resume_mode": "resume_path" if run.resumed_from else "disable",
        "trainer.resume_from_path": str(run.resumed_from.path) if run.resumed_from else None,
        "trainer.v1.sampler.sync_refill_failed_groups": True,
        "transfer_queue.enable": True,
        # A head node that offers no CPUs is meant to hold no work.
        "transfer_queue.backend.SimpleStorage.required_node_resource": "CPU",
    }


def _algorithm(spec: RunSpec) -> dict[str, Any]:
    training = spec.recipe.training
    longest = training.max_prompt_tokens + training.max_response_tokens
    samples, temperature = validation_sampling(spec.run.recipe)
    return {
        "data.train_batch_size": training.prompts_per_step,
        "data.max_prompt_length": training.max_prompt_tokens,
        "data.max_response_length": training.max_response_tokens,
        "data.seed": training.seed,
        "trainer.total_training_steps": training.max_steps,
        # VeRL stops at whichever limit comes first, and an epoch has a step at least.
        "trainer.total_epochs": training.max_steps,
        f"{_ROLLOUT}.n": training.rollout_n,
        f"{_ROLLOUT}.temperature": training.temperature,
        f"{_ROLLOUT}.seed": training.seed,
        f"{_ROLLOUT}.val_kwargs.n": samples,
        f"{_ROLLOUT}.val_kwargs.temperature": temperature,
        f"{_ROLLOUT}.val_kwargs.do_sample": temperature > 0,
        f"{_ROLLOUT}.max_model_len": longest,
        f"{_ACTOR}.optim.lr": training.learning_rate,
        f"{_ACTOR}.ppo_mini_batch_size": training.prompts_per_step,
        f"{_ACTOR}.use_dynamic_bsz": True,
        # VeRL fills a short batch up with sequences of 128 tokens.
        f"{_ACTOR}.ppo_max_token_len_per_gpu": max(training.micro_batch_tokens, longest, 128),
        f"{_ACTOR}.use_kl_loss": training.kl_coeff > 0,
        f"{_ACTOR}.kl_loss_coef": training.kl_coeff,
    }


def _device(spec: RunSpec, hardware: Hardware) -> dict[str, Any]:
    if not hardware.sharded:
        return CPU
    cluster = spec.recipe.cluster
    settings: dict[str, Any] = {
        "trainer.n_gpus_per_node": hardware.gpus_per_node,
        f"{_ACTOR}.strategy": "fsdp2",
        f"{_MODEL}.use_remove_padding": True,
    }
    if hardware.device == "cpu":
        return settings | _SHARDED_CPU
    settings |= {
        "trainer.nnodes": cluster.nodes,
        f"{_ROLLOUT}.name": "vllm",
        f"{_ROLLOUT}.tensor_model_parallel_size": cluster.tensor_parallel,
    }
    if not find_spec("flash_attn"):
        settings[f"{_MODEL}.override_config.attn_implementation"] = "sdpa"
    if cluster.rollout_gpus_per_node:
        settings |= {
            "trainer.v1.trainer_mode": "separate_async",
            "trainer.v1.separate_async.parameter_sync_step": 1,
            "actor_rollout_ref.hybrid_engine": False,
            f"{_ROLLOUT}.nnodes": cluster.rollout_nodes,
            f"{_ROLLOUT}.n_gpus_per_node": cluster.rollout_gpus_per_node,
            f"{_ROLLOUT}.gpu_memory_utilization": 0.8,
            f"{_ROLLOUT}.checkpoint_engine.backend": "nccl",
            # A pool samples from older weights, so each token's loss is weighted by how much
            # likelier the current ones make it.
            "algorithm.rollout_correction.rollout_is": "token",
        }
    return settings


def _pass_through(config: DictConfig, given: Mapping[str, Any]) -> None:
    for marked in given:
        key = marked.lstrip("+")
        parent, _, name = key.rpartition(".")
        section = OmegaConf.select(config, parent, default=_ABSENT, throw_on_missing=False)
        # An empty section, such as `engine_kwargs.vllm`, is there to be filled.
        free = parent.endswith("override_config") or section is None or section == {}
        known = isinstance(section, DictConfig) and name in list(section.keys())
        if not (known or free or key != marked):
            names = list(section.keys()) if isinstance(section, DictConfig) else []
            close = difflib.get_close_matches(name, names, n=1)
            hint = f" Did you mean verl.{parent}.{close[0]}?".replace("..", ".") if close else ""
            raise InputError(f"VeRL has no setting {key}.{hint} To add it, write +verl.{key}.")
    for marked, value in given.items():
        OmegaConf.update(config, marked.lstrip("+"), value, force_add=True)
