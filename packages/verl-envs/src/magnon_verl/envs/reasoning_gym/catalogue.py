"""Which of reasoning-gym's generators are offered, and how one is loaded."""

from functools import cache
from importlib.util import find_spec
from typing import Any

INSTALL_ADVICE = (
    "envs.reasoning_gym needs the `reasoning-gym` extra. "
    "Run: pip install 'magnon-verl-envs[reasoning-gym]'"
)

LEFT_OUT = {
    **dict.fromkeys(
        ("boxnet", "graph_color", "propositional_logic", "rubiks_cube", "rush_hour"),
        "it gives no answer of its own that passes",
    ),
    "coin_flip": "its scorer passes any first digits of the answer, such as 0",
    "composite": "it only mixes other generators",
    "game_of_life_halting": "its scorer passes any text",
    "puzzle24": "its scorer passes any four numbers that make 24, not only the task's",
}

UNREPEATABLE = frozenset(
    {
        "codeio",
        "isomorphic_strings",
        "knight_swap",
        "list_functions",
        "polynomial_multiplication",
        "ransom_note",
        "word_ladder",
    }
)
"""One seed gives other tasks in each process, so these are used only when they are named."""

_HIGHEST_LEVEL = {"number_format": 2}
"""Above it, the numbers to choose from are all equal."""


def is_installed() -> bool:
    """Whether the extra is installed."""
    return find_spec("reasoning_gym") is not None


def families() -> list[str]:
    """The names of the generators that are offered."""
    from reasoning_gym.factory import DATASETS

    return sorted(DATASETS.keys() - LEFT_OUT.keys())


@cache
def has_level(family: str, level: int | None) -> bool:
    """Whether a generator has a curriculum, and accepts its own settings for this level."""
    if level is not None and level > _HIGHEST_LEVEL.get(family, level):
        return False
    try:
        config = _config(family, level, seed=0)
        if hasattr(config, "validate"):
            config.validate()
    except (AssertionError, TypeError, ValueError):
        return False
    return True


def dataset(family: str, level: int | None, seed: int = 0) -> Any:
    """reasoning-gym's data set of one task, at a level of its curriculum or with its defaults."""
    from reasoning_gym.factory import DATASETS

    return DATASETS[family][0](_config(family, level, seed))


def _config(family: str, level: int | None, seed: int) -> Any:
    from reasoning_gym.factory import DATASETS, create_curriculum

    if level is None:
        return DATASETS[family][1](seed=seed, size=1)
    curriculum = create_curriculum(family)
    curriculum.set_global_level(level)
    return curriculum.generate_configuration({"seed": seed, "size": 1})
