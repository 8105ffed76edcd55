"""A zebra puzzle: values to place in a row of houses, clues about them, and a solver."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from magnon_verl.core import Task

Kind = Literal["at", "not_at", "same", "not_same", "next_to", "just_left", "left_of"]
Placement = Mapping[str, int]
"""The house of each value, from 1."""

_RULES: dict[Kind, tuple[Callable[[int, int], bool], str]] = {
    "at": (lambda a, b: a == b, "{a} is in house {b}."),
    "not_at": (lambda a, b: a != b, "{a} is not in house {b}."),
    "same": (lambda a, b: a == b, "{a} and {b} are in the same house."),
    "not_same": (lambda a, b: a != b, "{a} and {b} are in different houses."),
    "next_to": (lambda a, b: abs(a - b) == 1, "{a} and {b} are in neighbouring houses."),
    "just_left": (lambda a, b: a + 1 == b, "{a} is in the house directly left of {b}."),
    "left_of": (lambda a, b: a < b, "{a} is somewhere left of {b}."),
}


class Clue(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """A relation between a value and another value or, for `at` and `not_at`, a house."""

    kind: Kind
    """How `a` stands to `b`."""
    a: str
    """A value."""
    b: str | int
    """Another value or, for `at` and `not_at`, a house's number."""

    def holds(self, placement: Placement) -> bool:
        """Whether a full placement keeps to it."""
        other = self.b if isinstance(self.b, int) else placement[self.b]
        return _RULES[self.kind][0](placement[self.a], other)

    def __str__(self) -> str:
        return _RULES[self.kind][1].format(a=self.a, b=self.b)


class ZebraTask(Task):
    """Each house has one value of each category."""

    categories: dict[str, tuple[str, ...]] = Field(min_length=1, max_length=9)
    """The values of each category, one for each house."""
    clues: tuple[Clue, ...]

    @model_validator(mode="after")
    def _is_well_formed(self) -> Self:
        values = [value for group in self.categories.values() for value in group]
        if {len(group) for group in self.categories.values()} != {self.houses}:
            raise ValueError("categories: each needs the same number of values")
        if not 2 <= self.houses <= 9:
            raise ValueError("categories: each needs from 2 to 9 values")
        distinct = len({value.casefold() for value in values}) == len(values)
        if not distinct or not all(re.fullmatch(r"[^\W\d_](?:[\w '-]*\w)?", v) for v in values):
            raise ValueError("categories: values must be distinct words")
        for number, clue in enumerate(self.clues):
            others = range(1, self.houses + 1) if clue.kind.endswith("at") else values
            if clue.a not in values or clue.b not in others or clue.a == clue.b:
                raise ValueError(f"clues.{number}: it names an unknown value or house")
        return self

    @property
    def houses(self) -> int:
        """How many houses there are."""
        return len(next(iter(self.categories.values())))


def solutions(groups: Sequence[Sequence[str]], clues: Sequence[Clue]) -> Iterator[Placement]:
    """Every placement that keeps to the clues. A set of houses is a bit mask."""
    houses = len(groups[0])
    domains = {value: 2**houses - 1 for group in groups for value in group}
    links = []
    for clue in clues:
        if isinstance(clue.b, int):
            domains[clue.a] &= _allowed(clue.kind, houses, 1 << (clue.b - 1), first=True)
        else:
            links += [(clue.a, clue.b, clue.kind, True), (clue.b, clue.a, clue.kind, False)]

    def narrow(domains: dict[str, int]) -> bool:
        before = None
        while before != (before := sum(domains.values())):
            for value, other, kind, first in links:
                domains[value] &= _allowed(kind, houses, domains[other], first)
            for group in groups:
                placed = [domains[value] for value in group if domains[value].bit_count() == 1]
                if len(set(placed)) < len(placed):
                    return False
                for value in group:
                    if domains[value].bit_count() > 1:
                        domains[value] &= ~sum(placed)
        return all(domains.values())

    def search(domains: dict[str, int]) -> Iterator[Placement]:
        if not narrow(domains):
            return
        if not (undecided := [value for value, mask in domains.items() if mask.bit_count() > 1]):
            yield {value: mask.bit_length() for value, mask in domains.items()}
            return
        value = min(undecided, key=lambda value: domains[value].bit_count())
        for house in range(houses):
            if domains[value] >> house & 1:
                yield from search({**domains, value: 1 << house})

    return search(domains)


@cache
def _allowed(kind: Kind, houses: int, other: int, first: bool) -> int:
    """Where a clue's first or second value can be, given where the other can."""
    rule = _RULES[kind][0]
    theirs = [house for house in range(houses) if other >> house & 1]
    return sum(
        1 << house
        for house in range(houses)
        if any(rule(house, there) if first else rule(there, house) for there in theirs)
    )
