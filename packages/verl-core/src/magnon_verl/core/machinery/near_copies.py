"""Finds code that is nearly the same as other code, given the features of each piece."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

Features = frozenset[int]

SIMILAR = 0.7
"""Two pieces are near copies when they share this much of all the features that either has."""


class FeatureIndex:
    """Finds near copies without comparing every pair.

    Two sets that are similar enough share one of their rarest few features, so only those are
    indexed and looked up.
    """

    def __init__(self, pieces: Sequence[Features]) -> None:
        self._pieces = pieces
        self._counts = Counter(feature for piece in pieces for feature in piece)
        self._holders: dict[int, list[int]] = defaultdict(list)
        for number, piece in enumerate(pieces):
            for feature in self._rarest(piece):
                self._holders[feature].append(number)

    def similar_to(self, piece: Features) -> Iterator[tuple[float, int]]:
        """The share of features in common and the place of each near copy of a piece."""
        numbers = {n for feature in self._rarest(piece) for n in self._holders.get(feature, ())}
        for number in sorted(numbers):
            other = self._pieces[number]
            shared = len(piece & other)
            share = shared / (len(piece) + len(other) - shared)
            if share >= SIMILAR:
                yield share, number

    def _rarest(self, piece: Features) -> list[int]:
        ordered = sorted(piece, key=lambda feature: (self._counts[feature], feature))
        return ordered[: len(piece) - math.floor(SIMILAR * len(piece)) + 1]


def near_copies(pieces: Sequence[Features], names: Sequence[str] = ()) -> list[int]:
    """For each piece of code, the place of the first in its family of near copies.

    Args:
        pieces: The features of each, as `Reward.code_features` gives them.
        names: The name of each, if pieces of one name belong together too.
    """
    distinct = list(dict.fromkeys(pieces))
    index = FeatureIndex(distinct)
    labels: dict[Features, list[Hashable]] = {
        piece: [number for _, number in index.similar_to(piece)] for piece in distinct
    }
    return families([*labels[piece], *names[at : at + 1]] for at, piece in enumerate(pieces))


def families(labels: Iterable[Iterable[Hashable]]) -> list[int]:
    """For each item, the place of the first item that a chain of shared labels leads to."""
    parents: list[int] = []
    first: dict[Hashable, int] = {}

    def root(place: int) -> int:
        while parents[place] != place:
            parents[place] = parents[parents[place]]
            place = parents[place]
        return place

    for place, own in enumerate(labels):
        parents.append(place)
        for label in own:
            low, high = sorted((root(place), root(first.setdefault(label, place))))
            parents[high] = low
    return [root(place) for place in range(len(parents))]
