"""Seeded input sequences.

A sequence is a list of steps, each an input vector after which the outputs are compared. A step
changes either one clock or the other inputs, never both, so no design races with its stimulus.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, islice, product
from random import Random

from magnon_verl.volterra.equiv.interface import Field, Interface

_EXHAUSTIVE_BITS = 12
_NUMBER = re.compile(r"'[sS]?([bBoOdDhH])\s*([0-9a-fA-F_]{1,300})|(?<![\w$])(\d{1,40})(?![\w'])")
_BASES = {"b": 2, "o": 8, "d": 10, "h": 16}


def prologue(interface: Interface) -> list[int]:
    """The steps before comparison starts: two cycles of every clock, under reset."""
    if not interface.resets:
        return []
    held = interface.resetting(True)
    pulses = [(held | interface.inputs[clock].mask, held) for clock in interface.clocks]
    return [held, *chain.from_iterable(pulses * 2)]


def clocked(interface: Interface, moves: Iterable[tuple[int, int]]) -> list[int]:
    """The prologue, then two steps a move: new data, and an edge of the clock with that index."""
    steps = prologue(interface)
    masks = [interface.inputs[clock].mask for clock in interface.clocks]
    data_mask, clocks = ~interface.clock_mask, 0
    for data, index in moves:
        steps.append(data & data_mask | clocks)
        if masks:
            clocks ^= masks[index % len(masks)]
            steps.append(data & data_mask | clocks)
    return steps


def literals(*sources: str) -> list[int]:
    """The numbers in Verilog sources: the values at which a design is likely to change course."""
    found = set()
    for base, digits, plain in _NUMBER.findall("\n".join(sources)):
        try:
            found.add(int(plain or digits.replace("_", ""), _BASES.get(base.lower(), 10)))
        except ValueError:
            continue
    return sorted(found)


def stimulus(interface: Interface, cycles: int, numbers: list[int], rng: Random) -> list[int]:
    """Corner cases, long quiet runs, and stretches of random input."""
    draw = _Draw(interface, numbers, rng)
    if not interface.clocks:
        return clocked(interface, ((data, 0) for data in draw.vectors(cycles)))
    # Half the cycles change data at both edges, which tells a latch from a flip-flop.
    halves = chain.from_iterable(
        (data, again if busy else data) for data, again, busy in islice(draw.cycles(cycles), cycles)
    )
    clocks = len(interface.clocks)
    return clocked(interface, ((data, rng.randrange(clocks)) for data in halves))


class _Draw:
    def __init__(self, interface: Interface, numbers: list[int], rng: Random) -> None:
        self.rng = rng
        self.idle = interface.resetting(False)
        self.resets = [interface.inputs[name].mask for name in interface.resets]
        special = {*interface.clocks, *interface.resets}
        self.fields = [field for name, field in interface.inputs.items() if name not in special]
        self.corners = {field: corners(field.width, numbers) for field in self.fields}

    def vectors(self, wanted: int) -> Iterator[int]:
        """For a design without a clock."""
        if sum(field.width for field in self.fields) <= _EXHAUSTIVE_BITS:
            every = product(*(range(0, f.mask + 1, 1 << f.offset) for f in self.fields))
            yield from (self.idle | sum(values) for values in every)
        else:
            extremes = product(*({0, f.mask, 1 << f.offset + f.width - 1} for f in self.fields))
            yield from (self.idle | sum(values) for values in islice(extremes, wanted // 4))
        # Even after every input has been tried, the order matters to a latch.
        yield from islice(chain.from_iterable(self._stretch(8) for _ in count()), wanted)

    def cycles(self, wanted: int) -> Iterator[tuple[int, int, bool]]:
        """For each clock cycle: its data, other data, and whether to use the other too."""
        while True:
            for _ in range(max(wanted // 100, 1)):
                busy, stretch = self.rng.random() < 0.5, list(self._stretch(80))
                yield from ((a, b, busy) for a, b in zip(stretch[::2], stretch[1::2], strict=True))
            # Counters and timers reach their limits only when left alone.
            flags = [field.mask for field in self.fields if field.width == 1]
            enables = [mask for name, mask in self._flags() if re.search("en|valid|inc|run", name)]
            for held in (sum(enables or flags), self.rng.choice([0, *flags])):
                stretch = list(self._stretch(16, resets=False))
                for cycle in range(wanted * 3 // 10):
                    data = stretch[cycle % 16] & ~sum(flags) | held
                    yield data, data, False

    def _flags(self) -> Iterator[tuple[str, int]]:
        return ((field.name.lower(), field.mask) for field in self.fields if field.width == 1)

    def _stretch(self, length: int, resets: bool = True) -> Iterator[int]:
        """Vectors in which each input keeps to one habit."""
        rng = self.rng
        habits = [(field, self._habit(field)) for field in self.fields]
        reset_rate = rng.choice((0, 0.02, 0.02, 0.15)) * resets
        for _ in range(length):
            vector, value = self.idle, 0
            for field, habit in habits:
                # Now and then an input equals, or is next to, the one before it.
                near = field.width > 1 and rng.random() < 0.1
                value = value + rng.randint(-1, 1) if near else habit()
                vector |= value << field.offset & field.mask
            for mask in self.resets:
                vector ^= mask * (rng.random() < reset_rate)
            yield vector

    def _habit(self, field: Field) -> Callable[[], int]:
        rng, corners = self.rng, self.corners[field]
        if field.width == 1:
            chance = rng.choice((0.05, 0.5, 0.5, 0.95))
            return lambda: rng.random() < chance
        chance = rng.choice((0, 0.3, 0.9))
        return lambda: (
            rng.choice(corners) if rng.random() < chance else rng.getrandbits(field.width)
        )


def corners(width: int, numbers: Sequence[int]) -> list[int]:
    """Values at which an input of this width is likely to meet a fault."""
    ones = (1 << width) - 1
    bases = [0, ones, ones // 2, ones // 3, ones - ones // 3, *numbers]
    values = [(base + step) & ones for base in bases for step in (0, 0, -1, 1)]
    return values + [1 << bit for bit in range(0, width, max(width // 8, 1))]
