"""The sections of a recipe that choose and tune its loss."""

from typing import Literal, Protocol

from pydantic import Field, field_validator

from magnon_verl.core.protocol.reward import Settings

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


class _Sections(Protocol):
    """What the functions below read of a recipe."""

    @property
    def algorithm(self) -> Algorithm: ...
    @property
    def sft(self) -> Sft: ...
    @property
    def dpo(self) -> Dpo: ...
    @property
    def composer(self) -> Composer: ...


def channel_weights(recipe: _Sections) -> tuple[float, float, float]:
    """The weights of `lm_ce`, `sdpo_jsd` and `trace_replay_dpo`."""
    match recipe.algorithm:
        case "sft":
            return 1.0, 0.0, 0.0
        case "dpo":
            return 0.0, 0.0, 1.0
        case "composer":
            return recipe.sft.weight, recipe.composer.alpha_sdpo, recipe.composer.beta_replay
    return recipe.sft.weight, 0.0, 0.0


def has_policy_loss(recipe: _Sections) -> bool:
    """Whether the algorithm learns from advantages."""
    return recipe.algorithm not in ("sft", "dpo")


def is_offline(recipe: _Sections) -> bool:
    """Whether the model generates only to be validated."""
    return recipe.algorithm == "sft" or (recipe.algorithm == "dpo" and bool(recipe.dpo.pairs))
