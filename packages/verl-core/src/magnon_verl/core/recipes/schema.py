"""What a recipe can say."""

import difflib
import math
from typing import Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from magnon_verl.core.machinery import registry
from magnon_verl.core.protocol.reward import Settings
from magnon_verl.core.recipes import algorithms, steering
from magnon_verl.core.recipes.algorithms import channel_weights, has_policy_loss, is_offline

RECIPE_FORMAT = 1

_SECTIONS: dict[str, tuple[algorithms.Algorithm, ...]] = {
    "grpo": ("grpo", "composer"),
    "critic": ("ppo",),
    "sft": ("grpo", "ppo", "composer"),
    "dpo": ("dpo", "composer"),
    "composer": ("composer",),
}


class Source(Settings):
    """Where tasks come from: a generator, or `path`: a file, a folder or a hub data set."""

    generator: str | None = None
    """A generator of tasks, as `magnon-verl list` names it."""
    importer: str | None = None
    """Makes tasks of `path` when the run starts. Those that fail the audit are left out."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """The generator's or the importer's own options."""
    seed: int = 0
    """The generator's seed."""
    train_size: int = Field(default=1000, ge=1)
    """How many tasks a generator makes. Files are used whole."""
    test_size: int = Field(default=64, ge=0)
    """How many tasks a generator makes, or are held out of files that have no test split."""
    path: str | None = None
    """A task file, a folder with `train` and `test` files, or what the importer reads."""
    test_path: str | None = None
    """A task file to validate on, in the place of held-out tasks."""

    @model_validator(mode="after")
    def _options_have_a_generator(self) -> Self:
        if self.options and not (self.generator or self.importer):
            raise ValueError(
                "`options` have no effect without a `generator` or an `importer` beside them"
            )
        if self.importer and not self.path:
            raise ValueError("`importer` needs a `path` to read")
        return self


class MixedSource(Source):
    """One of several sources. `weight` is its share of the prompts, whatever its size."""

    weight: float = Field(default=1, gt=0)
    """This source's share of the prompts, relative to the others."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: object) -> object:
        return {"path": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.generator is None) == (self.path is None):
            raise ValueError("give either `generator` or `path`")
        return self


class Dataset(Source):
    """One source of tasks, or a `mix` of several."""

    mix: tuple[MixedSource, ...] = ()
    """Several sources, each a path or a mapping of these keys with a `weight`."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(map(bool, (self.generator, self.path, self.mix))) != 1:
            raise ValueError("give exactly one of `generator`, `path` and `mix`")
        return self


class Training(Settings):
    """The optimisation. A step samples `rollout_n` answers to each of its prompts, then updates."""

    max_steps: int = Field(default=100, ge=1)
    """Each step samples, scores and updates once."""
    prompts_per_step: int = Field(default=32, ge=1)
    """The number of groups in a step."""
    rollout_n: int = Field(default=8, ge=1)
    """The number of answers in a group."""
    learning_rate: float = Field(default=1e-6, gt=0)
    """The policy's learning rate, under AdamW."""
    kl_coeff: float = Field(default=0, ge=0)
    """Above 0, turns on VeRL's KL loss against the starting model."""
    temperature: float = Field(default=1, gt=0)
    """For training samples. vLLM takes 0.01 to 2."""
    max_prompt_tokens: int = Field(default=1024, ge=1)
    """A longer prompt is refused before training starts. A prefill counts as prompt."""
    max_response_tokens: int = Field(default=1024, ge=1)
    """The most tokens in an answer, or in all turns and replies of an episode."""
    truncated: Literal["fail", "mask", "penalty"] = "fail"
    """An answer that runs out of tokens scores 0, is left out of its group, or is scored as it
    stands less `length_penalty`."""
    length_penalty: float = Field(default=0.5, ge=0)
    """What an answer that runs out of tokens loses, with `truncated: penalty`."""
    micro_batch_tokens: int = Field(default=8192, ge=1)
    """Tokens in one forward pass on one device. It bounds memory and does not change results."""
    freeze_embeddings: bool = False
    """Leave the input and output embeddings as they are."""
    validate_every: int = Field(default=50, ge=1)
    """Steps between validations. The last step is always validated."""
    save_every: int = Field(default=50, ge=1)
    """Steps between checkpoints. The last step is always saved."""
    keep_checkpoints: int = Field(default=2, ge=1)
    """How many of the latest checkpoints are kept, beside the best."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """For the order of the tasks, and for sampling."""


class WarmStart(Settings):
    """Supervised steps on the training tasks' solutions, before the first validation."""

    steps: int = Field(default=0, ge=0)
    """How many supervised steps to take."""
    batch_size: int = Field(default=16, ge=1)
    """Solutions in each step."""
    learning_rate: float = Field(default=1e-5, gt=0)
    """It is constant over these steps."""


class EpisodeOptions(Settings):
    """How multi-turn tasks are played and credited."""

    allocation: Literal["per_step", "summed", "environment"] = "per_step"
    """Each reward falls on its own turn, all fall on the last, or the environment decides."""
    turn_tokens: int | None = Field(default=None, ge=1)
    """For one turn. `training.max_response_tokens` is for all turns and replies together."""
    reflect: bool = False
    """The policy restates each reply, and its words take the reply's place in the context."""
    search_calls: int = Field(default=0, ge=0)
    """Turns that tree search may sample on a task. What it finds goes to the SFT term."""


class Environment(EpisodeOptions):
    """The multi-turn environment that runs every task, in place of the rows' own."""

    name: str | None = None
    """An environment, as `magnon-verl list` names it."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    """That environment's own settings."""

    @field_validator("name")
    @classmethod
    def _in_full(cls, name: str | None) -> str | None:
        return name and registry.env_name(name)


class Cluster(Settings):
    """The hardware. With `rollout_gpus_per_node`, generation gets GPUs of its own."""

    device: Literal["auto", "cpu", "gpu"] = "auto"
    """`auto` takes GPUs if any is visible. A dry run takes it to mean GPUs."""
    nodes: int = Field(default=1, ge=1)
    """Nodes that train."""
    gpus_per_node: int | None = Field(default=None, ge=1)
    """For training. By default, all that are visible and not in the rollout pool."""
    tensor_parallel: int = Field(default=1, ge=1)
    """GPUs in one vLLM server. It must divide the model's attention heads."""
    rollout_nodes: int = Field(default=1, ge=1)
    """Nodes in the rollout pool."""
    rollout_gpus_per_node: int = Field(default=0, ge=0)
    """Above 0, generation has a pool of GPUs of its own, and runs ahead of training."""
    reward_workers: int | None = Field(default=None, ge=1)
    """Processes that score, on each node. By default, one for each core."""
    agent_workers: int | None = Field(default=None, ge=0)
    """Processes that run agent loops, over all nodes. With 0, the trainer's own process does.
    By default there are enough for the size of a step, but none on a single machine's CPU."""
    gpu_memory_gib: float | None = Field(default=None, gt=0)
    """The memory of one GPU, to plan with. By default it is measured; a dry run assumes 80."""
    cpu_ranks: int = Field(default=1, ge=1)
    """Above 1, a CPU trains as GPUs do, in so many processes. It is for testing, and slower."""


class Recipe(Settings):
    """A whole recipe. `reward_config` keys are `REWARD.KEY`, or names from `reward_aliases`."""

    format_version: int = Field(default=RECIPE_FORMAT, ge=1, le=RECIPE_FORMAT)
    """The version of the recipe format that the file is written in."""
    name: str
    """By default, the file's name. The run directory is `runs/NAME`."""
    description: str = ""
    """One line, for `magnon-verl list`."""
    algorithm: algorithms.Algorithm = "grpo"
    """The loss to train with."""
    base_model: str = Field(min_length=1)
    """A hub id or a folder. Its class must end in `ForCausalLM` or `ForConditionalGeneration`."""
    chat_template: str | None = None
    """A Jinja template that takes the place of the model's own."""
    system_prompt: str | None = None
    """A system message for every task. It goes in front of a task's own."""
    dataset: Dataset
    """The tasks: a path, a list of sources to mix, or a mapping."""
    training: Training = Training()
    """The size of a step, the optimizer, and how often to validate and save."""
    validation: steering.ValidationOptions = steering.ValidationOptions()
    """Sampled validation, further task sets, the best checkpoint and early stopping."""
    curriculum: steering.CurriculumOptions = steering.CurriculumOptions()
    """Drawing training tasks by their recent pass rate."""
    recheck: steering.RecheckOptions = steering.RecheckOptions()
    """A stricter judge for a sample of each step's passes."""
    warm_start: WarmStart = WarmStart()
    """Supervised steps on the tasks' solutions, before the first validation."""
    grpo: algorithms.Grpo = algorithms.Grpo()
    """GRPO's variants."""
    critic: algorithms.Critic = algorithms.Critic()
    """PPO's value model."""
    sft: algorithms.Sft = algorithms.Sft()
    """A likelihood term beside the policy loss."""
    dpo: algorithms.Dpo = algorithms.Dpo()
    """Preference pairs, for DPO and the composer."""
    composer: algorithms.Composer = algorithms.Composer()
    """The composer's distillation and replay channels."""
    lora: algorithms.Lora = algorithms.Lora()
    """Training adapters in place of all weights."""
    reward_aliases: dict[str, str] = Field(default_factory=dict)
    """Short names for `reward_config` keys."""
    reward_config: dict[str, JsonValue] = Field(default_factory=dict)
    """`REWARD.weight` and `REWARD.SETTING`. Any weight here replaces all of a row's."""
    reward_router: str | None = None
    """The URL of a router that scores the answers. By default, `MAGNON_VERL_REWARD_ROUTER`."""
    ray_address: str | None = None
    """A Ray cluster to train on. By default `RAY_ADDRESS`, and else a Ray of the run's own."""
    env: Environment = Environment()
    """A multi-turn environment for every task, and how its turns are trained."""
    cluster: Cluster = Cluster()
    """The hardware, and how the work is divided over it."""
    verl: dict[str, JsonValue] = Field(default_factory=dict)
    """VeRL's own settings by their dotted names. They are applied last."""

    @field_validator("reward_router")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return url

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        weights = self.reward_weights
        if weights and not any(weights.values()):
            raise ValueError("reward_config: at least one weight must be above zero")
        teaches = self.sft.weight and self.sft.source != "solutions"
        if self.env.search_calls and not teaches:
            raise ValueError(
                "env.search_calls: searched episodes are supervised data, so set sft.weight above "
                "0, and sft.source to verified or both"
            )
        if self.env.settings and not self.env.name:
            raise ValueError("env.settings: say which environment they are for, with env.name")
        check_algorithm(self)
        _check_steering(self)
        return self

    @property
    def reward_weights(self) -> dict[str, float]:
        """The weights that take the place of each row's. Empty if the rows' own stand."""
        weights = {}
        for name, given in self._by_reward().items():
            if "weight" in given:
                weight = given["weight"]
                if isinstance(weight, bool) or not (
                    isinstance(weight, int | float) and 0 <= weight < math.inf
                ):
                    raise ValueError(f"reward_config: the weight of {name} must be 0 or more")
                weights[name] = float(weight)
        return weights

    @property
    def reward_settings(self) -> dict[str, dict[str, JsonValue]]:
        """Each reward's settings, in the form that a scorer takes."""
        settings = {
            name: {key: value for key, value in given.items() if key != "weight"}
            for name, given in self._by_reward().items()
        }
        return {name: given for name, given in settings.items() if given}

    @property
    def scoring_settings(self) -> dict[str, dict[str, JsonValue]]:
        """The rewards' settings together with the environment's."""
        if (name := self.env.name) and self.env.settings:
            shared = self.reward_settings.get(name, {})  # a reward may have the same name
            return self.reward_settings | {name: shared | self.env.settings}
        return self.reward_settings

    def _by_reward(self) -> dict[str, dict[str, JsonValue]]:
        found: dict[str, dict[str, JsonValue]] = {}
        for key, value in self.reward_config.items():
            name, _, setting = self.reward_aliases.get(key, key).rpartition(".")
            if not name:
                close = difflib.get_close_matches(key, self.reward_aliases, n=1)
                hint = f" Did you mean {close[0]}?" if close else ""
                known = ", ".join([*self.reward_aliases, "REWARD.KEY"])
                raise ValueError(f"reward_config.{key}: unknown key.{hint} It takes {known}")
            found.setdefault(name, {})[setting] = value
        return found


def check_algorithm(recipe: Recipe) -> None:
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


def _check_steering(recipe: Recipe) -> None:
    """Raise `ValueError` for a section that the algorithm gives nothing to work with."""
    wanted = {"curriculum": recipe.curriculum.enabled, "recheck": recipe.recheck.per_step}
    for section, used in wanted.items():
        if used and is_offline(recipe):
            raise ValueError(f"{section}: this {recipe.algorithm} run samples no answers")
    if recipe.curriculum.enabled and recipe.training.rollout_n < 2:
        raise ValueError("curriculum: needs a training.rollout_n of 2 or more")
