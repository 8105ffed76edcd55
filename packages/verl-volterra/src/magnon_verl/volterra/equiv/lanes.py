"""Simulates a machine on many input sequences at once: each is one bit, or lane, of an integer."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random

from magnon_verl.volterra.equiv.machine import Machine
from magnon_verl.volterra.netlist.aig import Aig

LANES = 256
ALL = (1 << LANES) - 1

Frame = Mapping[int, int]
"""For each input variable, the lanes in which it is 1."""
Rails = list[tuple[int, int]]
"""For each bit, the lanes in which it is 1 and those in which it is 0. In the rest it is x."""


class Logic:
    """The gates behind some literals, ready to be evaluated many times."""

    def __init__(self, aig: Aig, roots: Sequence[int]) -> None:
        self.variables, gates = aig.cone(roots)
        places = {old: 2 * new for new, old in enumerate([0, *self.variables, *gates])}
        self._gates = []
        for gate in gates:
            a, b = (places[each & ~1] ^ each & 1 for each in aig.fanins[gate >> 1] or ())
            self._gates.append((a, b, a ^ 1, b ^ 1))
        self._roots = [places[root & ~1] ^ root & 1 for root in roots]

    def __len__(self) -> int:
        return len(self._gates) + len(self.variables)

    def rails(self, inputs: Iterable[tuple[int, int]]) -> Rails:
        """The roots, given the rails of `variables`."""
        values = [0, ALL]
        for pair in inputs:
            values += pair
        add = values.append
        for a, b, not_a, not_b in self._gates:
            add(values[a] & values[b])
            add(values[not_a] | values[not_b])
        return [(values[root], values[root ^ 1]) for root in self._roots]

    def ones(self, frame: Frame) -> list[int]:
        """The lanes in which each root is 1."""
        inputs = ((frame[each], frame[each] ^ ALL) for each in self.variables)
        return [high for high, _ in self.rails(inputs)]


class Simulator:
    """Plays frames into a machine."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.frame = Logic(machine.aig, machine.roots)
        self._start = Logic(machine.aig, list(machine.start.values()))

    def run(self, frames: Iterable[Frame], chance: Random | None) -> Iterator[Rails]:
        """What the outputs show in each frame.

        Without `chance`, what the design leaves open is x. With it, that is 0 or 1, as in
        hardware: as the frame says, or else at random.
        """
        machine = self.machine
        names, size = machine.aig.names, len(machine.following)
        variables = (*self.frame.variables, *self._start.variables)
        unknown = {each for each in variables if names[each][0] in ("x", "power-up")}

        def driven(variable: int, frame: Frame) -> tuple[int, int]:
            if not chance and variable in unknown:
                return 0, 0
            if variable in frame:
                return frame[variable], frame[variable] ^ ALL
            lanes = chance.getrandbits(LANES) if chance else 0
            return lanes, lanes ^ ALL

        state: dict[int, tuple[int, int]] | None = None
        for frame in frames:
            if state is None:
                first = self._start.rails(driven(each, frame) for each in self._start.variables)
                state = dict(zip(machine.start, first, strict=True))
            rails = self.frame.rails(
                [state.get(each) or driven(each, frame) for each in self.frame.variables]
            )
            state = dict(zip(machine.following, rails, strict=False))
            yield rails[size:]

    def signatures(self, frames: Iterable[Frame], lanes: int) -> dict[int, int]:
        """For each state variable, a hash of its values in these lanes, with 0 for each x."""
        machine = self.machine
        state = dict(zip(machine.start, self._start.ones(defaultdict(int)), strict=True))
        hashes = dict.fromkeys(state, 0)
        for frame in frames:
            values = self.frame.ones(defaultdict(int, {**frame, **state}))
            state = dict(zip(machine.following, values, strict=False))
            hashes = {each: hash((hashes[each], state[each] & lanes)) for each in state}
        return hashes


def faults(expected: Rails, actual: Rails) -> int:
    """The lanes in which a bit differs from one that is expected to be 0 or 1."""
    lanes = 0
    for (high, low), (is_high, is_low) in zip(expected, actual, strict=True):
        lanes |= high & is_low | low & is_high
    return lanes
