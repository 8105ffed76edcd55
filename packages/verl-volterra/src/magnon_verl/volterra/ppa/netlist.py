"""A design as Yosys reads it, broken down to gates and bits of storage."""

import json
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from magnon_verl.volterra.ppa.arithmetic import Carries, Term, extended, total
from magnon_verl.volterra.ppa.cells import BUILT_HERE, MULTIPLEXERS, SUMS, Cell, Net, build
from magnon_verl.volterra.ppa.gates import FALSE, TRUE, Bit, Gates
from magnon_verl.volterra.ppa.selection import Choice, one_hot, two_way
from magnon_verl.volterra.synthesis import elaborate
from magnon_verl.volterra.verilog.design import Design, Rejected

StorageKind = Literal["flop", "reset_flop", "latch"]

_STORAGE: dict[str, StorageKind] = {
    "$dff": "flop",
    **dict.fromkeys(("$adff", "$aldff", "$dffsr"), "reset_flop"),
    **dict.fromkeys(("$dlatch", "$adlatch", "$dlatchsr"), "latch"),
}
# No pass here shares or moves logic: that is the work that an answer is paid for.
_TO_WORDS = (
    "delete t:$print t:$check t:$scopeinfo",
    "opt_clean",
    "memory_collect",
    "memory_map",
    "demuxmap",
    "opt_expr -keepdc",
    "opt_merge",
    "opt_dff -nodffe -nosdff",
    "dffunmap",
    "opt_clean",
)
# `c[8:1] = g | p & c[7:0]` is a loop among words, but none among bits.
_TO_BITS = (
    "wreduce",
    "scc -select",
    "select -add t:* " + " ".join(f"t:{kind} %d" for kind in (*BUILT_HERE, *_STORAGE)),
    "techmap",
    "select -clear",
    "techmap t:$fa t:$lcu",
    "opt_clean",
)


@dataclass(frozen=True)
class Storage:
    """One bit of a register or latch."""

    name: str
    kind: StorageKind
    data: Bit
    clock: Bit
    """It loads when this rises or, for a latch, while this is high."""
    asynchronous: tuple[Bit, ...]

    @property
    def pins(self) -> tuple[Bit, ...]:
        """All that feeds it."""
        return self.data, self.clock, *self.asynchronous


@dataclass(frozen=True)
class Netlist:
    """The logic and the storage that the outputs depend on."""

    gates: Gates
    inputs: Mapping[Bit, str]
    outputs: Mapping[str, Bit]
    storage: Mapping[Bit, Storage]
    """By the bit that each puts out."""

    def clock_edge(self, storage: Storage) -> tuple[str | None, int]:
        """The input that clocks a bit, if one does, and 1 for its falling edge."""
        return self.inputs.get(storage.clock & ~1), storage.clock & 1


def read_netlist(design: Design, network: Carries, cpu_s: float) -> Netlist:
    """Raises `Rejected` for what is no synchronous logic, and `BudgetExceeded`."""
    words = _read(design, _TO_WORDS, cpu_s)
    try:
        return _Module(words).netlist(network)
    except Rejected:
        # Few designs need `techmap`, which takes longer to start than all the rest to run.
        return _Module(_read(design, (*_TO_WORDS, *_TO_BITS), cpu_s)).netlist(network)


def _read(design: Design, passes: Sequence[str], cpu_s: float) -> Any:
    folder = elaborate(design, [*passes, "write_json netlist.json"], cpu_s)[0]
    return json.loads((folder / "netlist.json").read_bytes())["modules"]["design"]


class _Module:
    """A module of Yosys's JSON netlist."""

    def __init__(self, module: Any) -> None:
        self.cells = [
            Cell(cell["type"], cell["parameters"], cell["connections"])
            for cell in module["cells"].values()
        ]
        self.inputs: dict[str, Net] = {}
        self.outputs: dict[str, Net] = {}
        for name, port in module["ports"].items():
            side = self.inputs if port["direction"] == "input" else self.outputs
            side.update(_named_bits(name, port))
        wires = [(name, wire) for name, wire in module["netnames"].items() if not wire["hide_name"]]
        wires.sort(key=lambda wire: -len(wire[0]))
        self.names = {net: bit for wire in wires for bit, net in _named_bits(*wire)}
        for cell in self.cells:
            if cell.type not in BUILT_HERE and cell.type not in _STORAGE:
                raise Rejected("not_synthesizable", f"No library has a cell for `{cell.type}`.")

    def netlist(self, network: Carries) -> Netlist:
        builder = _Builder(self, network)
        # An `if` chain that covers every case without an `else` leaves a latch that never closes.
        if wires := builder.open_latches():
            self.cells = [
                Cell("$buf", {}, {"A": cell.connections["D"], "Y": cell.connections["Q"]})
                if cell in wires
                else cell
                for cell in self.cells
            ]
            builder = _Builder(self, network)
        return builder.netlist()


class _Builder:
    """Turns each cell into gates, after the cells that feed it."""

    def __init__(self, module: _Module, network: Carries) -> None:
        self._module = module
        self._gates = Gates()
        self._bits: dict[Net, Bit] = {"1": TRUE}
        self._choices: dict[tuple[Net, ...], Choice] = {}
        self._sums: dict[tuple[Net, ...], list[Term]] = {}
        self._registers = [cell for cell in module.cells if cell.type in _STORAGE]
        logic = [cell for cell in module.cells if cell.type not in _STORAGE]
        for name, net in module.inputs.items():
            self._bits[net] = self._gates.input(zlib.crc32(name.encode()))
        for cell in self._registers:
            for place, net in enumerate(cell.connections["Q"]):
                self._bits[net] = self._gates.input(hash((place, len(cell.connections["Q"]))))
        arms, addends = _nested(module)
        for cell in _in_order(logic):
            nets = tuple(cell.connections["Y"])
            if cell.type in MULTIPLEXERS:
                if nets in arms:
                    self._choices[nets] = self._choose(cell)
                    continue
                word = self._choose(cell).word(self._gates)
            elif cell.type in (*SUMS, "$mul"):
                if nets in addends:
                    self._sums[nets] = self._terms(cell)
                    continue
                word = total(self._gates, self._terms(cell), len(nets), network)
            else:
                pins = {pin: self._word(word) for pin, word in cell.inputs.items()}
                word = build(self._gates, cell, pins, network)
            self._bits.update(zip(nets, word, strict=True))

    def open_latches(self) -> set[Cell]:
        latches = (cell for cell in self._registers if cell.type == "$dlatch")
        return {cell for cell in latches if self._gates.always(self._active(cell, "EN")[0])}

    def netlist(self) -> Netlist:
        module = self._module
        outputs = dict(zip(module.outputs, self._word(list(module.outputs.values())), strict=True))
        storage = dict(pair for cell in self._registers for pair in self._storage(cell))
        feeding = {bit: each.pins for bit, each in storage.items()}
        used = self._gates.cone(outputs.values(), feeding)
        inputs = {self._bits[net]: name for name, net in module.inputs.items()}
        kept = {bit: each for bit, each in storage.items() if bit >> 1 in used}
        return Netlist(self._gates, inputs, outputs, kept)

    def _word(self, nets: Sequence[Net]) -> list[Bit]:
        return [self._bits.get(net, FALSE) for net in nets]

    def _terms(self, cell: Cell) -> list[Term]:
        """What a sum or product adds up, with the terms of the sums that only it reads."""
        width, signed = len(cell.connections["Y"]), bool(cell.number("A_SIGNED"))
        words = {
            pin: extended(self._word(nets), width, signed) for pin, nets in cell.inputs.items()
        }
        if cell.type == "$mul":
            return [Term(words["A"], words["B"])]
        terms = []
        for pin, nets in cell.inputs.items():
            minus = (cell.type, pin) in (("$sub", "B"), ("$neg", "A"))
            inner = self._sums.get(tuple(nets), [Term(words[pin])])
            terms += [replace(term, negated=term.negated != minus) for term in inner]
        return terms

    def _choice(self, nets: Sequence[Net]) -> Choice:
        if tuple(nets) in self._choices:
            return self._choices[tuple(nets)]
        return Choice((), self._word(nets), undefined=all(net == "x" for net in nets))

    def _choose(self, cell: Cell) -> Choice:
        selects = self._word(cell.connections["S"])
        arms = [self._choice(nets) for nets in cell.alternatives]
        if len(selects) == 1:
            return two_way(self._gates, selects[0], arms[1], arms[0])
        return one_hot(self._gates, list(zip(selects, arms[1:], strict=True)), arms[0])

    def _active(self, cell: Cell, pin: str) -> list[Bit]:
        """A control pin, inverted if it acts when low."""
        low = 1 - cell.number(f"{pin}_POLARITY")
        return [bit ^ low for bit in self._word(cell.connections.get(pin, ()))]

    def _storage(self, cell: Cell) -> Iterator[tuple[Bit, Storage]]:
        kind = _STORAGE[cell.type]
        clock = self._active(cell, "EN" if kind == "latch" else "CLK")[0]
        shared = [*self._active(cell, "ARST"), *self._active(cell, "ALOAD")]
        by_bit = [self._active(cell, "SET"), self._active(cell, "CLR")]
        by_bit.append(self._word(cell.connections.get("AD", ())))
        data = self._word(cell.connections["D"])
        for place, net in enumerate(cell.connections["Q"]):
            asynchronous = (*shared, *(word[place] for word in by_bit if word))
            name = self._module.names.get(net, "a register")
            yield self._bits[net], Storage(name, kind, data[place], clock, asynchronous)


def _named_bits(name: str, wire: Any) -> Iterator[tuple[str, Net]]:
    nets = wire["bits"][:: -1 if wire.get("upto") else 1]
    for index, net in enumerate(nets, wire.get("offset", 0)):
        yield (f"{name}[{index}]" if len(nets) > 1 else name), net


def _nested(module: _Module) -> tuple[set[tuple[Net, ...]], set[tuple[Net, ...]]]:
    """The words that nothing reads but one arm of a multiplexer, and but one sum no wider."""
    readers = Counter(module.outputs.values())
    arms: list[Sequence[Net]] = []
    addends: list[Sequence[Net]] = []
    for cell in module.cells:
        readers.update(net for word in cell.inputs.values() for net in word)
        if cell.type in MULTIPLEXERS:
            arms += cell.alternatives
        elif cell.type in SUMS:
            addends += [
                word for word in cell.inputs.values() if len(word) >= len(cell.connections["Y"])
            ]

    def read_once(words: list[Sequence[Net]]) -> set[tuple[Net, ...]]:
        return {tuple(word) for word in words if all(readers[net] == 1 for net in word)}

    return read_once(arms), read_once(addends)


def _in_order(logic: Sequence[Cell]) -> list[Cell]:
    drivers = {net: cell for cell in logic for net in cell.connections["Y"]}
    feeding = {
        cell: [drivers[net] for word in cell.inputs.values() for net in word if net in drivers]
        for cell in logic
    }
    try:
        return list(TopologicalSorter(feeding).static_order())
    except CycleError:
        raise Rejected("combinational_loop", "A combinational loop has no delay.") from None
