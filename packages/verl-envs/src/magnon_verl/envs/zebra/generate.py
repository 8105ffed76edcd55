"""Zebra puzzles with one solution, and no clue to spare."""

from itertools import islice
from random import Random

from pydantic import Field

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.envs.zebra.environment import statement, written
from magnon_verl.envs.zebra.puzzle import Clue, Kind, Placement, ZebraTask, solutions

_CATEGORIES = {
    "owner": ("Asha", "Bruno", "Chen", "Dalia", "Emeka", "Freya", "Goran", "Hana"),
    "colour": ("red", "green", "blue", "white", "yellow", "grey", "purple", "black"),
    "animal": ("zebra", "cat", "dog", "horse", "fox", "snail", "parrot", "rabbit"),
    "drink": ("tea", "coffee", "milk", "water", "juice", "cocoa", "cider", "lemonade"),
    "sport": ("tennis", "golf", "rugby", "judo", "hockey", "rowing", "cricket", "fencing"),
    "instrument": ("piano", "flute", "cello", "drums", "harp", "oboe", "guitar", "trumpet"),
}
_KINDS: tuple[Kind, ...] = ("at", "not_at", "same", "not_same", "next_to", "just_left", "left_of")
_WEIGHTS = (3, 1, 8, 1, 3, 6, 2)


class ZebraOptions(GeneratorOptions):
    """The size of the grid."""

    houses: int = Field(default=4, ge=2, le=6)
    """How many houses a puzzle has."""
    categories: int = Field(default=3, ge=2, le=len(_CATEGORIES))
    """How many categories it has."""


class ZebraGenerator(Generator[ZebraOptions]):
    """Logic grids with exactly one solution."""

    options_type = ZebraOptions

    def draft(self, rng: Random, options: ZebraOptions) -> Draft:
        names = rng.sample(list(_CATEGORIES), options.categories)
        groups = [rng.sample(_CATEGORIES[name], options.houses) for name in names]
        placement = {value: house for group in groups for house, value in enumerate(group, 1)}
        clues: list[Clue] = []
        while rival := _rival(groups, clues, placement):
            clues.append(_clue_against(rival, placement, rng))
        for clue in rng.sample(clues, len(clues)):
            if not _rival(groups, rest := [other for other in clues if other != clue], placement):
                clues = rest
        rng.shuffle(clues)
        # Sorted, as the order in which the values were drawn is the solution.
        categories = {name: tuple(sorted(group)) for name, group in zip(names, groups, strict=True)}
        task = ZebraTask(categories=categories, clues=tuple(clues))
        # Only kinds and houses, so that renaming values or categories gives the same key.
        shape = sorted(
            (clue.kind, *sorted((placement[clue.a], placement.get(str(clue.b), 0))))
            for clue in clues
        )
        return Draft(
            key=repr(shape),
            family=f"{options.houses}x{options.categories}",
            prompt=statement(task),
            task=task,
            solution=[written(task, placement)],
        )


def _rival(groups: list[list[str]], clues: list[Clue], placement: Placement) -> Placement | None:
    return next(
        (other for other in islice(solutions(groups, clues), 2) if other != placement), None
    )


def _clue_against(rival: Placement, placement: Placement, rng: Random) -> Clue:
    """A true clue that the rival breaks. Those that only repeat the rules never qualify."""
    values, houses = list(placement), max(placement.values())
    while True:
        (kind,), (a, b) = rng.choices(_KINDS, _WEIGHTS), rng.sample(values, 2)
        clue = Clue(kind=kind, a=a, b=rng.randint(1, houses) if kind.endswith("at") else b)
        if clue.holds(placement) and not clue.holds(rival):
            return clue
