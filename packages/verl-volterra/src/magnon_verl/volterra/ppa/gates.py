"""A graph of AND and XOR gates, and its form as an AIGER file that no rewording changes.

ABC's results move by several per cent with the order of its input. So gates are ordered here by a
hash of their structure, never by a name or by their place in the source.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from operator import and_, xor

Bit = int
"""Twice a node's number, plus one if it is inverted. Node 0 is the constant."""

FALSE, TRUE = 0, 1
_REFINEMENTS = 3
_EXHAUSTIVE_INPUTS = 16


class Kind(IntEnum):
    """What a node is."""

    INPUT = 0
    AND = 1
    XOR = 2


class Gates:
    """Combinational logic. Asking twice for one gate gives the same node."""

    def __init__(self) -> None:
        self.nodes: list[tuple[Kind, tuple[Bit, ...]]] = [(Kind.INPUT, ())]
        self.colours = [0]
        self._levels = [0]
        self._known: dict[tuple[Kind, tuple[Bit, ...]], Bit] = {}

    def input(self, colour: int) -> Bit:
        """A new input. `colour` is whatever tells it from the others under any wording."""
        self.nodes.append((Kind.INPUT, ()))
        self.colours.append(colour)
        self._levels.append(0)
        return 2 * len(self.nodes) - 2

    def all(self, bits: Iterable[Bit]) -> Bit:
        """AND."""
        operands = set(bits) - {TRUE}
        if FALSE in operands or any(bit ^ 1 in operands for bit in operands):
            return FALSE
        return self._gate(Kind.AND, operands) if operands else TRUE

    def any(self, bits: Iterable[Bit]) -> Bit:
        """OR."""
        return self.all(bit ^ 1 for bit in bits) ^ 1

    def parity(self, bits: Iterable[Bit]) -> Bit:
        """XOR."""
        operands: set[Bit] = set()
        inverted = 0
        for bit in bits:
            operands ^= {bit & ~1}
            inverted ^= bit & 1
        operands.discard(FALSE)
        return (self._gate(Kind.XOR, operands) if operands else FALSE) ^ inverted

    def mux(self, select: Bit, high: Bit, low: Bit) -> Bit:
        """`select ? high : low`."""
        if high == low:
            return high
        if high == low ^ 1:
            return self.parity((select, low))
        if high == TRUE:
            return self.any((select, low))
        if low == TRUE:
            return self.any((select ^ 1, high))
        return self.any((self.all((select, high)), self.all((select ^ 1, low))))

    def conjuncts(self, bit: Bit) -> frozenset[Bit]:
        """The bits whose AND this is."""
        kind, operands = self.nodes[bit >> 1]
        return frozenset(operands if kind == Kind.AND and not bit & 1 else {bit} - {TRUE})

    def rank(self, bit: Bit) -> tuple[int, int, int]:
        """A key that sorts early signals first, and in the same way under any wording."""
        return self._levels[bit >> 1], self.colours[bit >> 1], bit & 1

    def cone(self, bits: Iterable[Bit], feeding: Mapping[Bit, Sequence[Bit]]) -> set[int]:
        """The nodes that these bits depend on, also by way of the registers in `feeding`."""
        found: set[int] = set()
        waiting = [bit >> 1 for bit in bits]
        while waiting:
            node = waiting.pop()
            if node not in found:
                found.add(node)
                waiting += [bit >> 1 for bit in feeding.get(2 * node, self.nodes[node][1])]
        return found

    def always(self, bit: Bit) -> bool:
        """Whether its truth table is all ones. False if it has too many inputs to tell."""
        cone = sorted(self.cone([bit], {}) - {0})
        inputs = [node for node in cone if not self.nodes[node][1]]
        if len(inputs) > _EXHAUSTIVE_INPUTS:
            return False
        ones = (1 << (1 << len(inputs))) - 1
        tables = {0: 0} | {node: ones // ((1 << (1 << k)) + 1) for k, node in enumerate(inputs)}
        for node in cone:
            kind, operands = self.nodes[node]
            if operands:
                columns = (tables[each >> 1] ^ ones * (each & 1) for each in operands)
                tables[node] = reduce(and_ if kind == Kind.AND else xor, columns)
        return tables[bit >> 1] == (0 if bit & 1 else ones)

    def _gate(self, kind: Kind, operands: set[Bit]) -> Bit:
        if len(operands) == 1:
            return operands.pop()
        node = kind, tuple(sorted(operands))
        if node not in self._known:
            self._known[node] = 2 * len(self.nodes)
            self.nodes.append(node)
            self.colours.append(_colour(node, self.colours))
            self._levels.append(1 + max(self._levels[bit >> 1] for bit in operands))
        return self._known[node]


@dataclass(frozen=True)
class Aiger:
    """A binary AIGER file, and what its inputs and outputs stand for."""

    data: bytes
    inputs: Sequence[Bit]
    outputs: Sequence[Bit]


class Canonical:
    """The logic behind some outputs, free of the grouping and order that it was written in."""

    def __init__(
        self, gates: Gates, outputs: Iterable[Bit], feeding: Mapping[Bit, Sequence[Bit]]
    ) -> None:
        """`feeding` gives, for each input that is a register, the bits at that register's pins."""
        self._outputs = list(dict.fromkeys(outputs))
        self._nodes = _regrouped(gates, self._outputs)
        self._colours = list(gates.colours)
        # Registers have no names that count, so they are told apart by what feeds them.
        for _ in range(_REFINEMENTS if feeding else 0):
            self._recolour()
            before = list(self._colours)
            for register, pins in feeding.items():
                fed = [(before[pin >> 1], pin & 1) for pin in pins]
                self._colours[register >> 1] = hash((before[register >> 1], *fed))
        self._recolour()

    @property
    def size(self) -> int:
        """The number of two-input gates."""
        return sum(len(operands) - 1 for _, operands in self._nodes.values() if operands)

    def aiger(self, seed: int) -> Aiger:
        """The logic in one of its orders. A seed gives one order under any wording."""
        keys = {node: hash((seed, self._colours[node])) for node in self._nodes}
        inputs = sorted((n for n in keys if n and not self._nodes[n][1]), key=keys.__getitem__)
        outputs = sorted(self._outputs, key=lambda bit: (keys[bit >> 1], bit & 1))
        writer = _Writer(len(inputs))
        written = {0: FALSE} | {node: 2 * place + 2 for place, node in enumerate(inputs)}
        waiting = [bit >> 1 for bit in reversed(outputs)]
        while waiting:
            node = waiting.pop()
            if node in written:
                continue
            kind, operands = self._nodes[node]
            ordered = sorted(operands, key=lambda bit: keys[bit >> 1])
            missing = [bit >> 1 for bit in ordered if bit >> 1 not in written]
            if missing:
                waiting += [node, *missing]
            else:
                written[node] = writer.tree(kind, [written[b >> 1] ^ b & 1 for b in ordered])
        data = writer.finish([written[bit >> 1] ^ bit & 1 for bit in outputs])
        return Aiger(data, [2 * node for node in inputs], outputs)

    def _recolour(self) -> None:
        for number, node in self._nodes.items():
            if node[1]:
                self._colours[number] = _colour(node, self._colours)


def _colour(node: tuple[Kind, tuple[Bit, ...]], colours: Sequence[int]) -> int:
    kind, operands = node
    return hash((int(kind), *sorted([2 * colours[bit >> 1] + (bit & 1) for bit in operands])))


def _regrouped(gates: Gates, outputs: Sequence[Bit]) -> dict[int, tuple[Kind, tuple[Bit, ...]]]:
    """The nodes in use, operands first, with `(a & b) & c` and `a & (b & c)` made one gate."""
    readers = Counter(bit >> 1 for bit in outputs)
    for number in range(len(gates.nodes) - 1, 0, -1):
        if number in readers:
            readers.update(bit >> 1 for bit in gates.nodes[number][1])
    nodes: dict[int, tuple[Kind, tuple[Bit, ...]]] = {}
    for number in sorted(readers):
        kind, operands = gates.nodes[number]
        merged: list[Bit] = []
        for bit in operands:
            if readers[bit >> 1] == 1 and not bit & 1 and nodes[bit >> 1][0] == kind:
                merged += nodes.pop(bit >> 1)[1]
            else:
                merged.append(bit)
        nodes[number] = kind, tuple(merged)
    return nodes


class _Writer:
    """Two-input AND gates, in AIGER's binary encoding."""

    def __init__(self, inputs: int) -> None:
        self._inputs = inputs
        self._levels = [0] * (inputs + 1)
        self._body = bytearray()

    def tree(self, kind: Kind, operands: Sequence[Bit]) -> Bit:
        """A gate of many inputs, as a tree that its latest inputs enter last."""
        heap = [(self._levels[bit >> 1], place, bit) for place, bit in enumerate(operands)]
        heapq.heapify(heap)
        while len(heap) > 1:
            (_, place, a), (_, _, b) = heapq.heappop(heap), heapq.heappop(heap)
            if kind == Kind.AND:
                bit = self._and(a, b)
            else:
                bit = self._and(self._and(a, b) ^ 1, self._and(a ^ 1, b ^ 1) ^ 1)
            heapq.heappush(heap, (self._levels[bit >> 1], place, bit))
        return heap[0][2]

    def finish(self, outputs: Sequence[Bit]) -> bytes:
        """The file."""
        nodes = len(self._levels) - 1
        header = f"aig {nodes} {self._inputs} 0 {len(outputs)} {nodes - self._inputs}\n"
        return (header + "".join(f"{bit}\n" for bit in outputs)).encode() + self._body

    def _and(self, a: Bit, b: Bit) -> Bit:
        bit = 2 * len(self._levels)
        self._levels.append(1 + max(self._levels[a >> 1], self._levels[b >> 1]))
        for delta in (bit - max(a, b), abs(a - b)):
            while delta > 127:
                self._body.append(delta & 127 | 128)
                delta >>= 7
            self._body.append(delta)
        return bit
