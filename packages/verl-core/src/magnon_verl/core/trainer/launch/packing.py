"""Chooses how sequences share a forward pass when flash attention is not there to part them."""

from typing import Any

PACKABLE = frozenset(
    {
        *("cohere", "cohere2", "exaone4", "gemma", "gemma2", "gemma3_text", "glm4", "glm4_moe"),
        *("gpt_bigcode", "gpt_neox", "granite", "granitemoe", "llama", "mistral", "mixtral"),
        *("nemotron", "olmo2", "olmo3", "olmoe", "phi", "phi3", "qwen2", "qwen2_moe", "qwen3"),
        *("qwen3_moe", "seed_oss", "smollm3", "stablelm", "starcoder2"),
    }
)
"""The model types whose mask keeps packed sequences apart. In OPT, Falcon and models with
recurrent layers, a sequence would silently read the one before it."""

_ACTOR_ROLLOUT_REF = "actor_rollout_ref"
# Padding is no alternative: VeRL cuts micro-batches by their real tokens, and pads afterwards.
_ONE_AT_A_TIME = {
    f"{_ACTOR_ROLLOUT_REF}.actor.use_dynamic_bsz": False,
    f"{_ACTOR_ROLLOUT_REF}.actor.ppo_micro_batch_size_per_gpu": 1,
    f"{_ACTOR_ROLLOUT_REF}.ref.log_prob_micro_batch_size_per_gpu": 1,
    f"{_ACTOR_ROLLOUT_REF}.rollout.log_prob_micro_batch_size_per_gpu": 1,
    "critic.ppo_micro_batch_size_per_gpu": 1,
}


def packing_settings(config: Any, empty: Any) -> dict[str, Any]:
    """VeRL's settings for a model that cannot be packed, and none for one that can."""
    attention = config.actor_rollout_ref.model.override_config.get("attn_implementation", "flash")
    if "flash" in attention or empty.config.model_type in PACKABLE:
        return {}
    print(f"Without flash-attn, {empty.config.model_type} models train one sequence at a time.")
    if empty._supports_sdpa:
        return _ONE_AT_A_TIME
    eager = {f"{_ACTOR_ROLLOUT_REF}.model.override_config.attn_implementation": "eager"}
    return _ONE_AT_A_TIME | eager
