"""The recipe's sections that watch and steer a run: `validation`, `curriculum` and `recheck`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from magnon_verl.core.protocol.reward import Settings

_SetName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=64)]


class ValidationOptions(Settings):
    """How the model is measured every `training.validate_every` steps, and what follows."""

    samples: int = Field(default=1, ge=1)
    """Answers to each task. With several, the run reports pass@k."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """By default 0, which is greedy, for one sample, and `training.temperature` for several."""
    sets: dict[_SetName, str] = Field(default_factory=dict)
    """Task files to measure beside the held-out tasks, by name."""
    select_by: str = "test"
    """The set whose pass rate says which checkpoint is best. `test` is the held-out tasks."""
    keep_best: bool = True
    """Save a checkpoint after the best validation so far, and keep it beside the latest."""
    patience: int | None = Field(default=None, ge=1)
    """Stop after this many validations in a row without an improvement."""
    min_improvement: float = Field(default=0, ge=0, lt=1)
    """For `patience`: the pass rate must rise by more than this fraction."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if taken := {"train", "test"} & set(self.sets):
            raise ValueError(f"sets: the name {min(taken)} is that of the run's own tasks")
        if self.select_by not in ("test", *self.sets):
            raise ValueError(f"select_by: choose among {', '.join(['test', *self.sets])}")
        if self.samples > 1 and self.temperature == 0:
            raise ValueError("samples: at temperature 0 they would all be the same")
        if self.min_improvement and not self.patience:
            raise ValueError("min_improvement: has no effect without `patience`")
        return self


class CurriculumOptions(Settings):
    """Draws the tasks that the model sometimes solves more often than the others."""

    enabled: bool = False
    """Draw tasks by their recent pass rate, in place of going through them in random order."""
    set_aside_after: int = Field(default=2, ge=1)
    """Groups in a row that all pass, or all fail, before a task is set aside."""
    retry_after: int = Field(default=50, ge=1)
    """Steps until a task that was set aside can be drawn again."""
    group_by: tuple[str, ...] = ("mix", "source", "family", "level", "kind")
    """Tasks that agree in these tags are expected to be about as hard as each other."""

    @model_validator(mode="after")
    def _is_enabled_if_set(self) -> Self:
        changed = self.model_dump(exclude_defaults=True)
        if changed and "enabled" not in self.model_fields_set:
            raise ValueError(f"{next(iter(changed))}: has no effect without `enabled: true`")
        return self


class StricterJudge(Settings):
    """What a second judge does differently. A reward that takes a seed always gets a new one."""

    reward: str | None = None
    """A reward to use in place of each task's own."""
    task: dict[str, JsonValue] = Field(default_factory=dict)
    """Fields to change in each task, such as `require_proof`."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    """By `REWARD.KEY`. They go on top of the first judge's."""
    tasks: str | None = None
    """A task file with the same ids, whose rows take the place of the first judge's."""

    @field_validator("settings")
    @classmethod
    def _by_dotted_name(cls, given: dict[str, JsonValue]) -> dict[str, JsonValue]:
        flat = dict(_flattened(given))
        if bare := [key for key in flat if "." not in key]:
            raise ValueError(f"{bare[0]}: name the reward too, as in format.answer")
        return flat


class RecheckOptions(StricterJudge):
    """Has a stricter judge look at some of each step's passes. It never changes a reward."""

    per_step: int = Field(default=0, ge=0)
    """How many of a step's passes are judged again. 0 turns the check off."""

    @model_validator(mode="after")
    def _is_enabled_if_set(self) -> Self:
        changed = self.model_dump(exclude_defaults=True)
        if changed and "per_step" not in self.model_fields_set:
            raise ValueError(f"{next(iter(changed))}: has no effect without `per_step`")
        return self


def by_reward(settings: Mapping[str, JsonValue]) -> dict[str, dict[str, JsonValue]]:
    """Settings by `REWARD.KEY`, in the form that a scorer takes."""
    found: dict[str, dict[str, JsonValue]] = {}
    for dotted, value in settings.items():
        name, _, key = dotted.rpartition(".")
        found.setdefault(name, {})[key] = value
    return found


def _flattened(nested: Mapping[str, JsonValue]) -> Iterator[tuple[str, JsonValue]]:
    """A recipe file's dotted keys arrive as nested mappings."""
    for key, value in nested.items():
        if isinstance(value, dict) and value:
            yield from ((f"{key}.{rest}", leaf) for rest, leaf in _flattened(value))
        else:
            yield key, value
