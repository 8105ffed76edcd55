"""Yosys's word-level cells, and the gates that each stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from magnon_verl.volterra.ppa.arithmetic import Carries, Word, extended, less_than
from magnon_verl.volterra.ppa.gates import FALSE, Bit, Gates
from magnon_verl.volterra.ppa.selection import indexed

Net = int | str
"""A wire's number, or a constant: "0", "1", "x" or "z"."""

# Each ordering as (whether the operands are swapped, whether `<` is then inverted).
_ORDERINGS = {"$lt": (0, 0), "$gt": (1, 0), "$ge": (0, 1), "$le": (1, 1)}
_EQUALITIES = {"$eq": 1, "$eqx": 1, "$ne": 0, "$nex": 0}
_SHIFTS = ("$shl", "$sshl", "$shr", "$sshr")
_BITWISE = ("$and", "$or", "$xor", "$xnor", "$not", "$pos", "$buf")
_REDUCTIONS = (
    *("$reduce_and", "$reduce_or", "$reduce_bool", "$reduce_xor", "$reduce_xnor"),
    *("$logic_not", "$logic_and", "$logic_or"),
)
_SIMPLE = ("$_AND_", "$_OR_", "$_XOR_", "$_XNOR_", "$_NOT_", "$_BUF_")
MULTIPLEXERS = ("$mux", "$pmux", "$_MUX_")
SUMS = ("$add", "$sub", "$neg")
BUILT_HERE = (
    *(*_ORDERINGS, *_EQUALITIES, *_SHIFTS, *_BITWISE, *_REDUCTIONS, *_SIMPLE, *MULTIPLEXERS),
    *(*SUMS, "$mul", "$bmux"),
)
"""Yosys breaks all other combinational cells into these."""


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell of Yosys's JSON netlist."""

    type: str
    parameters: Mapping[str, str]
    connections: Mapping[str, Sequence[Net]]

    def number(self, parameter: str) -> int:
        """A parameter's value, or 0."""
        return int(self.parameters.get(parameter, "0").replace("x", "0") or "0", 2)

    @property
    def inputs(self) -> dict[str, Sequence[Net]]:
        """By pin."""
        return {pin: nets for pin, nets in self.connections.items() if pin not in ("Y", "Q")}

    @property
    def alternatives(self) -> list[Sequence[Net]]:
        """Of a multiplexer: its default, and then the word of each select."""
        default, rest = self.connections["A"], self.connections["B"]
        return [default, *(rest[k : k + len(default)] for k in range(0, len(rest), len(default)))]


def build(gates: Gates, cell: Cell, pins: Mapping[str, Word], network: Carries) -> list[Bit]:
    """The cell's output `Y`, given its inputs. Not for multiplexers, sums and products."""
    kind = f"${cell.type[2:-1].lower()}" if cell.type in _SIMPLE else cell.type
    width = len(cell.connections["Y"])
    a, b = pins["A"], pins.get("B", ())
    signed = bool(cell.number("A_SIGNED"))
    if kind == "$bmux":
        return indexed(gates, pins["S"], [a[k : k + width] for k in range(0, len(a), width)])
    if kind in _SHIFTS:
        return _shifted(gates, kind, extended(a, max(len(a), width), signed), b, signed)[:width]
    if kind in _BITWISE:
        pairs = zip(extended(a, width, signed), extended(b, width, signed), strict=True)
        return [_bitwise(gates, kind, pair) for pair in pairs]
    if kind in _REDUCTIONS:
        return extended([_reduced(gates, kind, a, b)], width, False)
    size = max(len(a), len(b), 1)
    a, b = extended(a, size, signed), extended(b, size, signed)
    if kind in _EQUALITIES:
        bit = gates.any(map(gates.parity, zip(a, b, strict=True))) ^ _EQUALITIES[kind]
    else:
        swapped, inverted = _ORDERINGS[kind]
        bit = less_than(gates, b if swapped else a, a if swapped else b, signed, network) ^ inverted
    return extended([bit], width, False)


def _bitwise(gates: Gates, kind: str, pair: tuple[Bit, Bit]) -> Bit:
    if kind == "$and":
        return gates.all(pair)
    if kind == "$or":
        return gates.any(pair)
    return gates.parity(pair) ^ (kind in ("$xnor", "$not"))


def _reduced(gates: Gates, kind: str, a: Word, b: Word) -> Bit:
    if kind == "$reduce_and":
        return gates.all(a)
    if kind in ("$reduce_xor", "$reduce_xnor"):
        return gates.parity(a) ^ (kind == "$reduce_xnor")
    if kind == "$logic_and":
        return gates.all((gates.any(a), gates.any(b)))
    return gates.any((gates.any(a), gates.any(b))) ^ (kind == "$logic_not")


def _shifted(gates: Gates, kind: str, word: Word, amount: Word, signed: bool) -> list[Bit]:
    fill = word[-1] if kind == "$sshr" and signed else FALSE
    way = -1 if kind.endswith("l") else 1
    bits = list(word[::way])
    stages = (len(bits) - 1).bit_length()
    for stage, select in enumerate(amount[:stages]):
        moved = [*bits[1 << stage :], *[fill] * (1 << stage)]
        bits = [gates.mux(select, x, y) for x, y in zip(moved, bits, strict=True)]
    beyond = gates.any(amount[stages:])
    return [gates.mux(beyond, fill, bit) for bit in bits[::way]]
