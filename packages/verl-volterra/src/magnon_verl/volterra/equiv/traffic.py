"""Seeded random frames, in which each lane has habits of its own."""

from collections.abc import Iterator, Sequence
from random import Random

from magnon_verl.volterra.equiv.lanes import ALL, LANES, Frame, Logic
from magnon_verl.volterra.equiv.machine import Inputs
from magnon_verl.volterra.equiv.stimulus import corners
from magnon_verl.volterra.netlist.aig import Aig, Word

_QUARTER = (1 << LANES // 4) - 1
# Counters and timers reach their limits only when left alone. So in a quarter of the lanes the
# one-bit inputs never change, in another some of them never do, and neither has a reset.
_STEADY, _CALM = _QUARTER, _QUARTER << LANES // 4
WITHOUT_RESET = _STEADY | _CALM
_BUSY = ALL ^ WITHOUT_RESET
_FRAMES_OF_A_HABIT = 24


def frames(aig: Aig, inputs: Inputs, numbers: Sequence[int], rng: Random) -> Iterator[Frame]:
    """Legal frames without end. `numbers` are values that the designs may treat specially."""
    resets = inputs.interface.resets
    data = [word for name, word in inputs.data.items() if name not in resets]
    flags = [_Flag(word[0], rng) for word in data if len(word) == 1]
    buses = [_Bus(word, numbers, rng) for word in data if len(word) > 1]
    legal = Logic(aig, [inputs.legal])
    before = {variable: ALL * value for variable, value in inputs.example.items()}
    while True:
        for flag in flags:
            flag.change_habits()
        for _ in range(_FRAMES_OF_A_HABIT):
            frame = {flag.variable: flag.draw() for flag in flags}
            neighbour: list[int] = []
            for bus in buses:
                neighbour = bus.draw(neighbour)
                frame.update(zip(bus.variables, neighbour, strict=True))
            for reset in inputs.resets:
                acting = _rarely(rng, 3) & (_rarely(rng, 2) | _QUARTER << LANES // 2) & _BUSY
                frame[reset & ~1] = acting ^ ALL * (reset & 1)
            (allowed,) = legal.ones(frame)
            if allowed != ALL:
                frame = {each: _mix(allowed, frame[each], before[each]) for each in frame}
            before = frame
            # The first clock that asks ticks, so each must leave the later ones their share.
            for place, tick in enumerate(reversed([*inputs.ticks.values()])):
                idle = ALL ^ _rarely(rng, place.bit_length()) if place else _rarely(rng, 2) & _BUSY
                frame[tick] = ALL ^ idle
            yield frame


def _rarely(rng: Random, halvings: int) -> int:
    lanes = ALL
    for _ in range(halvings):
        lanes &= rng.getrandbits(LANES)
    return lanes


def _mix(lanes: int, there: int, elsewhere: int) -> int:
    return elsewhere ^ (there ^ elsewhere) & lanes


class _Flag:
    """A one-bit input. In each lane it is random, or keeps to one level."""

    def __init__(self, variable: int, rng: Random) -> None:
        self.variable, self._rng = variable, rng
        self._random, self._level = _rarely(rng, 1) & _CALM, _rarely(rng, 1)

    def change_habits(self) -> None:
        self._random = _mix(_BUSY, _rarely(self._rng, 1), self._random)
        self._level = _mix(_BUSY, _rarely(self._rng, 1), self._level)

    def draw(self) -> int:
        slips = _rarely(self._rng, 3) & _BUSY
        return _mix(self._random, self._rng.getrandbits(LANES), self._level ^ slips)


class _Bus:
    """A wider input: random, a corner value, unchanged, or equal to the input before it."""

    def __init__(self, variables: Word, numbers: Sequence[int], rng: Random) -> None:
        self.variables, self._rng = variables, rng
        width = len(variables)
        rows = [f"{value:0{width}b}" for value in rng.choices(corners(width, numbers), k=LANES)]
        columns = [int("".join(column), 2) for column in zip(*rows, strict=True)][::-1]
        # Twice over, so that a shift rotates the lanes.
        self._corners = [column << LANES | column for column in columns]
        self._last = [column & ALL for column in columns]
        self._held = _rarely(rng, 2)

    def draw(self, neighbour: list[int]) -> list[int]:
        rng = self._rng
        turn, corner, alike = rng.randrange(LANES), _rarely(rng, 1), _rarely(rng, 4)
        held = self._held & ~(_rarely(rng, 3) & _BUSY)
        bits = [_mix(corner, each >> turn, rng.getrandbits(LANES)) for each in self._corners]
        if len(neighbour) == len(bits):
            bits = [_mix(alike, *pair) for pair in zip(neighbour, bits, strict=True)]
        self._last = [_mix(held, *pair) for pair in zip(self._last, bits, strict=True)]
        return self._last
