"""VeRL's settings for each algorithm, for GRPO's variants and for LoRA."""

from collections.abc import Mapping
from typing import Any

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.recipes.algorithms import channel_weights

_MODEL, _ACTOR = "actor_rollout_ref.model", "actor_rollout_ref.actor"

# The critic is built and batched as the policy is.
_AS_THE_ACTOR = {
    "critic.strategy": f"{_ACTOR}.strategy",
    "critic.fsdp.use_torch_compile": f"{_ACTOR}.fsdp_config.use_torch_compile",
    "critic.ppo_max_token_len_per_gpu": f"{_ACTOR}.ppo_max_token_len_per_gpu",
    "critic.ppo_infer_max_token_len_per_gpu": f"{_ACTOR}.ppo_max_token_len_per_gpu",
    "critic.model.path": f"{_MODEL}.path",
    "critic.model.external_lib": f"{_MODEL}.external_lib",
    "critic.model.override_config": f"{_MODEL}.override_config",
    "critic.model.use_remove_padding": f"{_MODEL}.use_remove_padding",
    "critic.model.enable_gradient_checkpointing": f"{_MODEL}.enable_gradient_checkpointing",
    "critic.model.trust_remote_code": f"{_MODEL}.trust_remote_code",
}


def algorithm_settings(recipe: Recipe) -> dict[str, Any]:
    """By their dotted names. They go on top of GRPO's."""
    settings: dict[str, Any] = {}
    if recipe.algorithm == "ppo":
        settings |= {key: f"${{{source}}}" for key, source in _AS_THE_ACTOR.items()} | {
            "algorithm.adv_estimator": "gae",
            "algorithm.gamma": recipe.critic.gamma,
            "algorithm.lam": recipe.critic.gae_lambda,
            "critic.enable": True,
            "critic.optim.lr": recipe.critic.learning_rate,
            "critic.fsdp.seed": recipe.training.seed,
            # The first step that updates the policy.
            "trainer.critic_warmup": recipe.critic.warmup_steps + 1,
        }
    if recipe.grpo.dr_grpo:
        settings |= {
            "algorithm.norm_adv_by_std_in_grpo": False,
            f"{_ACTOR}.loss_agg_mode": "seq-mean-token-sum-norm",
            f"{_ACTOR}.loss_scale_factor": recipe.training.max_response_tokens,
        }
    if recipe.grpo.filter_groups:
        # `acc` is 1 for a pass and 0 for anything else, whatever the score.
        settings |= {
            "algorithm.filter_groups.enable": True,
            "algorithm.filter_groups.metric": "acc",
        }
    if rank := recipe.lora.rank:
        settings |= {
            f"{_ACTOR}.fsdp_config.seed": recipe.training.seed,
            f"{_MODEL}.lora_rank": rank,
            f"{_MODEL}.lora_alpha": recipe.lora.alpha or 2 * rank,
            f"{_MODEL}.target_modules": list(recipe.lora.modules) or "all-linear",
            # The rollout gets plain weights, which works for any rank and on GPUs of its own.
            f"{_MODEL}.lora.merge": True,
        }
    return settings


def without_critic_model(config: Any) -> Any:
    """A copy for VeRL to validate. It would download the critic's model to do so."""
    copy = config.copy()
    copy.critic.model = None
    return copy


def check_engine(recipe: Recipe, config: Any) -> None:
    """Refuse settings of VeRL under which the channels would be wrong, or silently left out."""
    model, actor = config.actor_rollout_ref.model, config.actor_rollout_ref.actor
    needed: Mapping[str, tuple[object, object]] = {
        f"{_ACTOR}.strategy": (actor.strategy, "fsdp2"),
        f"{_MODEL}.use_fused_kernels": (model.use_fused_kernels, False),
        f"{_ACTOR}.ulysses_sequence_parallel_size": (actor.ulysses_sequence_parallel_size, 1),
        f"{_ACTOR}.fsdp_config.ulysses_sequence_parallel_size": (
            actor.fsdp_config.ulysses_sequence_parallel_size,
            1,
        ),
        f"{_ACTOR}.ppo_mini_batch_size": (actor.ppo_mini_batch_size, config.data.train_batch_size),
    }
    for key, (given, value) in needed.items() if any(channel_weights(recipe)) else ():
        if given != value:
            raise InputError(
                f"verl.{key} is {given}, but the SFT, DPO and distillation losses need {value}."
            )
