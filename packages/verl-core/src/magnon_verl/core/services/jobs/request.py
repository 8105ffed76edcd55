"""What a client may ask for, and the recipe that it comes to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field, JsonValue, model_validator

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.readers.hub import looks_like_a_file
from magnon_verl.core.protocol.errors import InputError, MagnonError
from magnon_verl.core.protocol.reward import Bounds, Settings
from magnon_verl.core.recipes import Recipe, algorithms, load_recipe
from magnon_verl.core.recipes.schema import Cluster, Environment, Training, WarmStart
from magnon_verl.core.recipes.steering import CurriculumOptions, ValidationOptions
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.core.scoring.weights import check_lead, check_weights, gates_of
from magnon_verl.core.services.remote_settings import check_remote_settings

_NAME = r"[A-Za-z0-9](?!.*\.\.)[\w.-]{0,95}"
_MODEL_ID = re.compile(rf"{_NAME}(/{_NAME})?", re.ASCII)
_DATASET_ID = re.compile(rf"{_NAME}/{_NAME}(:{_NAME}){{0,2}}", re.ASCII)
_SECTIONS = (
    *("training", "warm_start", "grpo", "critic", "sft", "dpo", "composer", "lora"),
    *("cluster", "env", "reward_config", "validation", "curriculum"),
)
_EXAMPLE: JsonValue = {
    "job_type": "grpo",
    "recipe": "grpo_eda_reward_v1",
    "training": {"max_steps": 500, "rollout_n": 8},
}


class JobRequest(Settings):
    """A recipe by name, and the keys of it to change. What is left out keeps the recipe's value."""

    model_config = ConfigDict(defer_build=False, json_schema_extra={"examples": [_EXAMPLE]})

    job_type: str | None = Field(default=None, description="Must be the recipe's algorithm.")
    recipe: str
    base_model: str | None = None
    dataset: str | None = None
    reward_router: str | None = None
    ray_address: str | None = None
    training: Training | None = None
    validation: ValidationOptions | None = None
    curriculum: CurriculumOptions | None = None
    warm_start: WarmStart | None = None
    grpo: algorithms.Grpo | None = None
    critic: algorithms.Critic | None = None
    sft: algorithms.Sft | None = None
    dpo: algorithms.Dpo | None = None
    composer: algorithms.Composer | None = None
    lora: algorithms.Lora | None = None
    cluster: Cluster | None = None
    env: Environment | None = None
    reward_config: dict[str, JsonValue] | None = None

    @model_validator(mode="after")
    def _can_be_stored(self) -> Self:
        self.to_json()
        return self

    def to_json(self) -> str:
        """Only what the client said."""
        return self.model_dump_json(exclude_unset=True)


class Refused(InputError):
    """A request that cannot be run, because of one of its fields."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass(frozen=True)
class Offer:
    """All that the operator lets a request name, beyond hub ids and installed recipes."""

    models: Mapping[str, Path] = field(default_factory=dict)
    datasets: Mapping[str, Path] = field(default_factory=dict)
    recipes: Mapping[str, Path] = field(default_factory=dict)
    folders: tuple[Path, ...] = ()
    routers: tuple[str, ...] = ()
    ray_addresses: tuple[str, ...] = ()
    default_router: str | None = None
    default_ray_address: str | None = None

    def resolve(self, request: JobRequest) -> Recipe:
        """The whole recipe of a job. Nothing is contacted. Raises `Refused`."""
        source, shipped = self._recipe(request.recipe)
        if request.job_type not in (None, shipped.algorithm):
            message = f"The algorithm of {request.recipe} is {shipped.algorithm}."
            raise Refused("job_type", message)
        said = request.model_dump(mode="json", exclude_unset=True)
        overrides: dict[str, JsonValue] = {
            "reward_router": _allowed(request, "reward_router", self.routers)
            or shipped.reward_router
            or self.default_router,
            "ray_address": _allowed(request, "ray_address", self.ray_addresses)
            or shipped.ray_address
            or self.default_ray_address,
        }
        if request.base_model is not None:
            overrides["base_model"] = self._model(request.base_model)
        if request.dataset is not None:
            overrides["dataset"] = self._dataset("dataset", request.dataset)
        if request.dpo and request.dpo.pairs:
            said["dpo"]["pairs"] = self._dataset("dpo", request.dpo.pairs)
        for name, path in request.validation.sets.items() if request.validation else ():
            said["validation"]["sets"][name] = self._dataset("validation", path)
        sections = [section for section in _SECTIONS if said.get(section)]

        def with_first(count: int) -> Recipe:
            recipe = load_recipe(source, overrides | {key: said[key] for key in sections[:count]})
            _check_scoring(recipe, shipped)
            return recipe

        try:
            return with_first(len(sections))
        except MagnonError as error:
            fault = str(error)
        # The fault is laid at the section that brings it about.
        for count, section in enumerate(["recipe", *sections[:-1]]):
            try:
                with_first(count)
            except MagnonError as error:
                if str(error) == fault:
                    raise Refused(section, fault) from None
        raise Refused(sections[-1], fault)

    def _recipe(self, name: str) -> tuple[str | Path, Recipe]:
        known = sorted({*self.recipes, *registry.names("recipes")})
        if name not in known:
            raise Refused("recipe", f"Unknown recipe. This service has: {', '.join(known)}.")
        try:
            return self.recipes.get(name, name), load_recipe(self.recipes.get(name, name))
        except MagnonError as error:
            raise Refused("recipe", str(error)) from None

    def _model(self, name: str) -> str:
        if path := self.models.get(name) or self._in_folders(name):
            return str(path)
        if not _MODEL_ID.fullmatch(name):
            raise Refused("base_model", _not_offered(self.models))
        return name

    def _dataset(self, key: str, name: str) -> str:
        if path := self.datasets.get(name) or self._in_folders(name):
            return str(path)
        if not _DATASET_ID.fullmatch(name) or looks_like_a_file(name):
            raise Refused(key, _not_offered(self.datasets))
        return f"hf://{name}"

    def _in_folders(self, name: str) -> Path | None:
        for folder in self.folders if name else ():
            try:
                path = (folder / name).resolve(strict=True)
            except (OSError, ValueError, RuntimeError):
                continue
            if path.is_relative_to(folder):
                return path
        return None


def _not_offered(names: Mapping[str, Path]) -> str:
    known = ", ".join(names) or "none"
    return f"Give a hub id, a path in the service's folders, or a name that it knows ({known})."


def _allowed(request: JobRequest, key: str, addresses: tuple[str, ...]) -> str | None:
    asked: str | None = getattr(request, key)
    for address in addresses:
        if asked is not None and asked.rstrip("/") == address.rstrip("/"):
            return address
    if asked:
        raise Refused(key, f"The operator allows only: {', '.join(addresses) or 'none'}.")
    return None


def _check_scoring(recipe: Recipe, shipped: Recipe) -> None:
    check_remote_settings(recipe.scoring_settings, shipped.scoring_settings)
    settings = recipe.scoring_settings
    weights = {name: weight for name, weight in recipe.reward_weights.items() if weight}
    known = {*registry.names("rewards"), *registry.names("envs")}
    if recipe.reward_router:
        # It may have rewards and files that are not here, and checks those when the job starts.
        own = shipped.scoring_settings
        settings = {
            name: {key: v for key, v in given.items() if own.get(name, {}).get(key) != v}
            for name, given in settings.items()
            if name in known
        }
    else:
        for name in recipe.reward_weights:
            registry.get_reward(name)
        if recipe.env.name:
            registry.get_env(recipe.env.name)
    Scorer(workers=1, settings=settings, cache=False).close()
    if weights and weights.keys() <= set(registry.names("rewards")):
        shares = {name: weight / sum(weights.values()) for name, weight in weights.items()}
        check_lead(shares, {name for name in shares if registry.get_reward(name).secondary})
        # These are the kindest bounds. Each task's own are checked later.
        check_weights(shares, Bounds(), gates_of(shares, {}, recipe.scoring_settings))
