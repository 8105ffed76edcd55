"""A random sample of a stream that is too long to keep."""

from random import Random
from typing import Generic, TypeVar

T = TypeVar("T")


class Reservoir(Generic[T]):
    """Keeps `size` of the items that it is given, each with the same chance. None keeps all."""

    def __init__(self, size: int | None, rng: Random) -> None:
        self._size, self._rng = size, rng
        self.items: list[T] = []
        self.seen = 0

    def add(self, item: T) -> None:
        """Offer one more."""
        self.seen += 1
        if self._size is None or self.seen <= self._size:
            self.items.append(item)
        elif (place := int(self._rng.random() * self.seen)) < self._size:
            self.items[place] = item
