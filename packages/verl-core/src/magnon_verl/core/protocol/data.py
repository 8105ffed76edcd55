"""The interfaces of plugins that make task rows: generators and importers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import ClassVar, Generic, TypeVar, get_origin

from pydantic import ValidationInfo, field_validator

from magnon_verl.core.protocol.reward import Settings
from magnon_verl.core.protocol.rows import Message, Tags, Task, TaskRow


class GeneratorOptions(Settings):
    """What `data generate NAME key=value ...` can set. A generator adds its own fields."""

    multi_turn: bool = False
    """Make rows for the multi-turn environment of this name, where there is one."""

    @field_validator("*", mode="before")
    @classmethod
    def _one_or_many(cls, given: object, info: ValidationInfo) -> object:
        """A tuple may be given as `a`, or as `a,b`."""
        many = get_origin(cls.model_fields[info.field_name or ""].annotation) is tuple
        if many and isinstance(given, str | int):
            return [part.strip() for part in str(given).split(",")]
        return given

    @staticmethod
    def require_known(noun: str, chosen: Iterable[object], known: Collection[object]) -> None:
        """For validators: refuse a choice that does not exist, and list those that do."""
        for choice in chosen:
            if choice not in known:
                raise ValueError(f"no {noun} {choice!r}; there are {', '.join(map(str, known))}")


GeneratorOptionsT = TypeVar("GeneratorOptionsT", bound=GeneratorOptions)
OptionsT = TypeVar("OptionsT", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A generated task, before it has an id and a split."""

    key: str
    """What the task asks for, free of names and wording. One key never lands in both splits."""
    family: str
    """The kind of task, as it appears in the id."""
    prompt: str | Sequence[Message]
    task: Task
    solution: str | Sequence[str]
    """A list of turns makes the row multi-turn."""
    reward: str | Mapping[str, float] | None = None
    """By default, the reward or environment that has the generator's name."""
    prefill: str | None = None
    stop: str | None = None
    suffix: str | None = None
    tags: Tags = field(default_factory=dict)
    """Such as `level`. Core adds `source`, the generator's name, and `family`. An `origin` decides
    the split in the place of `key`."""


class Generator(ABC, Generic[GeneratorOptionsT]):
    """Makes tasks from a seed. Core splits them, removes repeats and writes the files."""

    options_type: ClassVar[type[GeneratorOptions]] = GeneratorOptions

    @abstractmethod
    def draft(self, rng: Random, options: GeneratorOptionsT) -> Draft:
        """One task, drawn with `rng` alone."""


class Importer(ABC, Generic[OptionsT]):
    """Reads a public benchmark, or a user's files, as task rows."""

    options_type: ClassVar[type[Settings]] = Settings

    @abstractmethod
    def rows(self, path: Path, options: OptionsT, note: Callable[[str], None]) -> Iterator[TaskRow]:
        """Yield rows. Tell `note` what was mended or left out; raise `InputError` on bad input."""
