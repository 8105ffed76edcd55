"""What a composed task asks for, free of its names and numbers."""

from dataclasses import dataclass
from random import Random
from typing import Literal

LEVELS = (1, 2, 3, 4, 5)

Branch = Literal["always", "then", "else"]

_BRANCHES: tuple[Branch, ...] = ("always", "then", "else")
_SOURCES = ("column", "join", "sum", "count", "quote", "lowest_quote")
_ARITHMETIC = ("add_fee", "times_quantity", "subtract", "raise", "divide")
_LIMITS = ("cap", "floor")
_CONDITIONS = ("over", "at_least", "tier", "over_and_tier", "at_least_or_tier")
_USING_THE_NUMBER = ("write", "set", "insert", "mail", "charge")
_ACTIONS = (*_USING_THE_NUMBER, "reserve", "ship", "remind")
_UNDOABLE = ("write", "insert", "charge", "reserve")
_IDEMPOTENT = ("mail", "charge", "reserve", "ship", "remind")


@dataclass(frozen=True)
class Action:
    """One effect, when it is due, and the fault that it must survive."""

    kind: str
    branch: Branch = "always"
    hazard: str = ""

    def __str__(self) -> str:
        return ":".join(
            part for part in (self.kind, self.branch, self.hazard) if part not in ("", "always")
        )


@dataclass(frozen=True)
class Shape:
    """In a `saga` the actions run in order, and a refusal undoes those before it."""

    source: str
    arithmetic: tuple[str, ...]
    actions: tuple[Action, ...]
    condition: str = ""
    saga: bool = False

    def __str__(self) -> str:
        parts = (self.source, *self.arithmetic, self.condition, "saga" * self.saga, *self.actions)
        return " ".join(str(part) for part in parts if part)


def draw_shape(rng: Random, level: int) -> Shape:
    """Level 2 adds totals and loops, 3 a condition, 4 faults and deadlines, and 5 compensation."""
    source = rng.choice(_SOURCES[: 2 if level == 1 else 4 if level < 4 else None])
    count = rng.randint(*{1: (0, 1), 2: (1, 2)}.get(level, (0, 2)))
    arithmetic = rng.sample(_ARITHMETIC, count)
    if arithmetic and rng.random() < 0.3:
        arithmetic[-1] = rng.choice(_LIMITS)
    kinds = _saga_kinds(rng) if level == 5 else _free_kinds(rng, level)
    branches: list[Branch] = ["always"] * len(kinds)
    if level in (3, 4):
        branches = ["then", *(rng.choice(_BRANCHES) for _ in kinds[1:])]
        rng.shuffle(branches)
    actions = tuple(
        Action(kind, branch, _hazard(rng, kind) if level >= 4 else "")
        for kind, branch in zip(kinds, branches, strict=True)
    )
    condition = rng.choice(_CONDITIONS) if level in (3, 4) else ""
    return Shape(source, tuple(arithmetic), actions, condition, saga=level == 5)


def _free_kinds(rng: Random, level: int) -> list[str]:
    """In one fixed order, since the order of independent actions makes no other task."""
    count = rng.randint(*{1: (1, 1), 2: (1, 2), 3: (2, 2), 4: (2, 3)}[level])
    while True:
        kinds = sorted(rng.sample(_ACTIONS, count), key=_ACTIONS.index)
        if kinds[0] in _USING_THE_NUMBER and not {"mail", "remind"} <= set(kinds):
            return kinds


def _saga_kinds(rng: Random) -> list[str]:
    """What cannot be taken back comes last."""
    return [*rng.sample(_UNDOABLE, rng.randint(2, 3)), rng.choice(("mail", "ship"))]


def _hazard(rng: Random, kind: str) -> str:
    return rng.choice(("", "flaky", "outage", *["lost_reply"] * (kind in _IDEMPOTENT)))
