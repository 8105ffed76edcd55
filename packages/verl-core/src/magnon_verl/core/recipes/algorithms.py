"""The sections of a recipe that choose and tune its loss."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field, field_validator

from magnon_verl.core.protocol.reward import Settings

if TYPE_CHECKING:
    from magnon_verl.core.recipes.schema import Recipe

Algorithm = Literal["grpo", "ppo", "sft", "dpo", "composer"]

FEEDBACK = "{feedback}"


class Grpo(Settings):
    """GRPO's variants. They apply to the composer too."""

    dr_grpo: bool = False
    """Divide neither advantages by their group's spread, nor losses by the answers' lengths."""
    filter_groups: bool = False
    """DAPO: replace each group whose answers all pass, or all fail, by that of a new prompt."""
    max_sampling_rounds: int = Field(default=10, ge=1)
    """After so many times `prompts_per_step` prompts, a step takes its groups as they come."""


class Critic(Settings):
    """PPO's value model: the base model with a new head."""

    learning_rate: float = Field(default=1e-5, gt=0)
    """The critic's learning rate."""
    warmup_steps: int = Field(default=0, ge=0)
    """Steps in which only the critic learns."""
    gamma: float = Field(default=1, gt=0, le=1)
    """The discount for each token."""
    gae_lambda: float = Field(default=1, ge=0, le=1)
    """The lambda of generalised advantage estimation."""


class Sft(Settings):
    """A likelihood term beside the policy loss."""

    weight: float = Field(default=0, ge=0)
    """The term's weight. 0 leaves it out."""
    source: Literal["solutions", "verified", "both"] = "both"
    """The solutions of the step's tasks, its answers that passed, or those answers and, for a
    task without one, the solution."""


class Dpo(Settings):
    """Preference pairs, for DPO and for the composer's replay channel."""

    beta: float = Field(default=0.1, gt=0)
    """Scales the log-probability margin inside the sigmoid."""
    pairs: str | None = Field(default=None, min_length=1)
    """A file of prompt, chosen and rejected, or an earlier run's directory. Without it, pairs
    come from this run's own answers."""
    pairs_per_step: int | None = Field(default=None, ge=1)
    """By default, `training.prompts_per_step`."""
    buffer_size: int = Field(default=256, ge=1)
    """How many of this run's latest pairs are kept to be replayed."""


class Composer(Settings):
    """The two channels that the composer adds to GRPO."""

    alpha_sdpo: float = Field(default=0.1, ge=0)
    """The weight of self-distillation from feedback. 0 skips its work."""
    beta_replay: float = Field(default=0.05, ge=0)
    """The weight of DPO on replayed pairs. 0 skips its work."""
    jsd_beta: float = Field(default=0.5, ge=0, le=1)
    """The teacher's share of the mixture in the generalised Jensen-Shannon divergence."""
    top_k: int | None = Field(default=None, ge=1)
    """Compare only the policy's k likeliest tokens, and the rest as one outcome."""
    hint: str = f"An earlier answer was wrong. The verifier said:\n{FEEDBACK}\nAnswer correctly."
    """Added to the last user message, for the teacher alone."""
    max_feedback_tokens: int = Field(default=256, ge=1)
    """Longer feedback is cut. The hint comes on top of `training.max_prompt_tokens`."""

    @field_validator("hint")
    @classmethod
    def _has_the_feedback(cls, hint: str) -> str:
        if FEEDBACK not in hint:
            raise ValueError(f"must contain {FEEDBACK}")
        return hint


class Lora(Settings):
    """With a rank, only adapters are trained."""

    rank: int = Field(default=0, ge=0)
    """Above 0, only adapters of this rank are trained."""
    alpha: int | None = Field(default=None, ge=1)
    """By default, twice the rank."""
    modules: tuple[str, ...] = ()
    """By default, every linear layer but the output."""

    @field_validator("modules", mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return [name.strip() for name in given.split(",")] if isinstance(given, str) else given


_SECTIONS: dict[str, tuple[Algorithm, ...]] = {
    "grpo": ("grpo", "composer"),
    "critic": ("ppo",),
    "sft": ("grpo", "ppo", "composer"),
    "dpo": ("dpo", "composer"),
    "composer": ("composer",),
}


def channel_weights(recipe: "Recipe") -> tuple[float, float, float]:
    """The weights of `lm_ce`, `sdpo_jsd` and `trace_replay_dpo`."""
    match recipe.algorithm:
        case "sft":
            return 1.0, 0.0, 0.0
        case "dpo":
            return 0.0, 0.0, 1.0
        case "composer":
            return recipe.sft.weight, recipe.composer.alpha_sdpo, recipe.composer.beta_replay
    return recipe.sft.weight, 0.0, 0.0


def has_policy_loss(recipe: "Recipe") -> bool:
    """Whether the algorithm learns from advantages."""
    return recipe.algorithm not in ("sft", "dpo")


def is_offline(recipe: "Recipe") -> bool:
    """Whether the model generates only to be validated."""
    return recipe.algorithm == "sft" or (recipe.algorithm == "dpo" and bool(recipe.dpo.pairs))


def check_algorithm(recipe: "Recipe") -> None:
    """Raise `ValueError` for a setting that the algorithm would ignore, or cannot work with."""
    name, training = recipe.algorithm, recipe.training
    for section, users in _SECTIONS.items():
        changed = getattr(recipe, section).model_dump(exclude_defaults=True)
        if changed and name not in users:
            raise ValueError(
                f"{section}.{next(iter(changed))}: has no effect with algorithm={name}. It is for "
                f"{' or '.join(users)}"
            )
    if recipe.dpo.pairs and not channel_weights(recipe)[2]:
        raise ValueError("dpo.pairs: has no effect with composer.beta_replay=0")
    if (recipe.lora.alpha or recipe.lora.modules) and not recipe.lora.rank:
        raise ValueError("lora: give a rank above 0")
    if training.kl_coeff and not has_policy_loss(recipe):
        raise ValueError(f"training.kl_coeff: {name} has no KL term, so set it to 0")
    if name != "ppo" and not is_offline(recipe) and training.rollout_n < 2:
        raise ValueError(f"training.rollout_n: {name} compares answers, so it needs 2 or more")
    if is_offline(recipe) and recipe.cluster.rollout_gpus_per_node:
        raise ValueError(f"cluster.rollout_gpus_per_node: {name} would leave those GPUs idle")
    if recipe.critic.warmup_steps >= training.max_steps:
        raise ValueError("critic.warmup_steps: leaves none of training.max_steps for the policy")
