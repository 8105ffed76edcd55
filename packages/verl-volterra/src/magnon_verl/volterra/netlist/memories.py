"""Memories: as registers if they are small, and else as black boxes."""

import re
from collections.abc import Callable, Hashable, Sequence

from magnon_verl.volterra.netlist import words
from magnon_verl.volterra.netlist.aig import FALSE, TRUE, Aig, Word
from magnon_verl.volterra.netlist.circuit import Register
from magnon_verl.volterra.netlist.model import Bit, Cell, Memory

MOST_BITS = 8192
Reader = Callable[[Sequence[Bit]], Word]


class Array:
    """A memory with the cells that fill, read and write it."""

    def __init__(self, aig: Aig, name: str, memory: Memory, cells: list[Cell]) -> None:
        self.aig, self.name, self.memory = aig, name, memory
        # The numbers in Yosys's names follow the order of the source.
        cells = sorted(cells, key=lambda cell: list(map(int, re.findall(r"\d+", cell.name))))
        self.reads = [cell for cell in cells if cell.type.startswith("$memrd")]
        writes = [cell for cell in cells if cell.type.startswith("$memwr")]
        self.writes = sorted(writes, key=lambda cell: cell.number("PORTID"))
        self.initial = _initial(memory, [c for c in cells if c.type.startswith("$meminit")])
        self.is_black_box = bool(writes) and memory.width * memory.size > MOST_BITS

    def read(self, port: Cell, address: Word, unknown: Callable[[], int]) -> Word:
        """What a read port gives. Outside the memory, that is x."""
        aig, width = self.aig, self.memory.width
        if self.is_black_box:
            number = self.reads.index(port)
            return [aig.variable("read", self.name, number, bit) for bit in range(width)]
        used = (self.memory.first + self.memory.size - 1).bit_length()
        index, beyond = address[:used], aig.some(address[used:])
        outside = [unknown() for _ in range(width)]
        flat = []
        for place in range(1 << len(index)):
            inside = 0 <= place - self.memory.first < self.memory.size
            flat += self._word(place, outside) if inside else outside
        return words.choose(aig, beyond, outside, words.select(aig, flat, index))

    def pins(self, read: Reader) -> tuple[Hashable, Word]:
        """What a black box is, and all that goes into it."""
        inputs = [read(port.inputs["ADDR"]) for port in self.reads]
        for port in self.writes:
            enables = read(port.inputs["EN"])
            address = [self.aig.both(self.aig.some(enables), a) for a in read(port.inputs["ADDR"])]
            data = list(map(self.aig.both, enables, read(port.inputs["DATA"])))
            inputs += [[_clock(port, read)], enables, address, data]
        shape = (self.name, self.memory, tuple(self.initial.items()), tuple(map(len, inputs)))
        return shape, [literal for word in inputs for literal in word]

    def registers(self, read: Reader) -> list[Register]:
        """A register for each bit that can be written."""
        aig, memory = self.aig, self.memory
        ports = [
            (_clock(port, read), [read(port.inputs[pin]) for pin in ("ADDR", "EN", "DATA")])
            for port in self.writes
        ]
        registers = []
        for place in range(memory.first, memory.first + memory.size) if ports else ():
            held = self._word(place, [])
            stored: dict[int, Word] = {}
            for clock, (address, enables, data) in ports:
                hit = words.equal(aig, address, words.constant(place, len(address)))
                hits = [FALSE if place >> len(address) else aig.both(hit, e) for e in enables]
                stored[clock] = list(map(aig.choose, hits, data, stored.get(clock, held)))
            unclocked = stored.pop(TRUE, None)
            for bit, value in enumerate(held):
                edges = tuple((clock, word[bit]) for clock, word in stored.items())
                load = (TRUE, unclocked[bit]) if unclocked else (FALSE, FALSE)
                registers.append(Register(value, self.initial.get((place, bit)), edges, *load))
        return registers

    def _word(self, place: int, unknown: Word) -> Word:
        bits = range(self.memory.width)
        if self.writes:
            return [self.aig.variable("state", f"{self.name}[{place}]", bit) for bit in bits]
        return [self.initial.get((place, bit), unknown[bit]) for bit in bits]


def _clock(port: Cell, read: Reader) -> int:
    """True for a port that has none."""
    if not port.number("CLK_ENABLE"):
        return TRUE
    return read(port.inputs["CLK"])[0] ^ 1 ^ port.number("CLK_POLARITY")


def _initial(memory: Memory, cells: list[Cell]) -> dict[tuple[int, int], int]:
    values = {}
    for cell in sorted(cells, key=lambda cell: cell.number("PRIORITY")):
        start = int("".join(map(str, reversed(cell.inputs["ADDR"]))), 2)
        enables = cell.inputs.get("EN", ["1"] * memory.width)
        for place, value in enumerate(cell.inputs["DATA"]):
            word, bit = divmod(place, memory.width)
            if value in ("0", "1") and enables[bit] == "1":
                values[start + word, bit] = int(value)
    return values
