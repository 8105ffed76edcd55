"""The generator `envs.reasoning_gym`."""

import io
from contextlib import redirect_stdout
from random import Random
from typing import Annotated, Any

from pydantic import Field, field_validator

from magnon_verl.core import Draft, Generator, GeneratorOptions, InputError, final_answer
from magnon_verl.envs.reasoning_gym import catalogue
from magnon_verl.envs.reasoning_gym.reward import Checker, ReasoningGymTask

_INSTRUCTION = "Give your final answer, and nothing else, inside <answer></answer>."
_ATTEMPTS = 20


class ReasoningGymOptions(GeneratorOptions):
    """Which of reasoning-gym's generators to draw from, and how hard."""

    families: tuple[str, ...] = Field(
        default=(), description="Generators by name. By default, all that repeat from a seed."
    )
    levels: tuple[Annotated[int, Field(ge=0)], ...] = Field(
        default=(),
        description="Levels of their curricula, from 0. By default, each one's usual settings.",
    )

    @field_validator("families")
    @classmethod
    def _offered(cls, chosen: tuple[str, ...]) -> tuple[str, ...]:
        for name in chosen:
            if name in catalogue.LEFT_OUT:
                raise ValueError(f"{name} is left out: {catalogue.LEFT_OUT[name]}")
        cls.require_known("family", chosen, catalogue.families())
        return chosen


class ReasoningGymGenerator(Generator[ReasoningGymOptions]):
    """reasoning-gym's puzzles, in algebra, logic, games and more. Needs an extra."""

    options_type = ReasoningGymOptions

    def __init__(self) -> None:
        if not catalogue.is_installed():
            raise InputError(catalogue.INSTALL_ADVICE)

    def draft(self, rng: Random, options: ReasoningGymOptions) -> Draft:
        level = rng.choice(options.levels) if options.levels else None
        family = rng.choice(options.families or _usual_families(level))
        if not catalogue.has_level(family, level):
            raise InputError(f"reasoning-gym has no usable level {level} of {family}.")
        for _ in range(_ATTEMPTS):
            try:
                with redirect_stdout(io.StringIO()):
                    return _sound_draft(family, level, rng.randrange(2**31))
            except Exception as error:  # its generators give up on some seeds, each in its own way
                cause = f"{type(error).__name__}: {error}"
        at_level = "" if level is None else f" at level {level}"
        raise InputError(f"{family} made no usable task{at_level} in {_ATTEMPTS} tries. {cause}")


def _usual_families(level: int | None) -> list[str]:
    repeatable = (name for name in catalogue.families() if name not in catalogue.UNREPEATABLE)
    return [name for name in repeatable if catalogue.has_level(name, level)]


def _sound_draft(family: str, level: int | None, seed: int) -> Draft:
    dataset = catalogue.dataset(family, level, seed)
    entry = dataset[0]
    metadata = repr(_plain(entry["metadata"]))
    task = ReasoningGymTask(family=family, answer=entry["answer"], metadata=metadata, level=level)
    checker = Checker(task, dataset)
    solution = f"<answer>{task.answer}</answer>"
    if flaw := checker.flaw():
        raise ValueError(flaw)
    if not checker.accepts(final_answer(solution).strip()):
        raise ValueError("Its own answer cannot be given inside <answer>.")
    return Draft(
        key=entry["question"],
        family=family,
        prompt=f"{entry['question'].rstrip()}\n\n{_INSTRUCTION}",
        task=task,
        solution=solution,
        tags={"kind": dataset.category} | ({} if level is None else {"level": level}),
    )


def _plain(value: Any) -> Any:
    """The value in types whose `repr` is a literal, and the same in every process."""
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, list | tuple):
        items = list(map(_plain, value))
        return items if isinstance(value, list) else tuple(items)
    return value if type(value) in (int, float, bool, type(None)) else str(value)
