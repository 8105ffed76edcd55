"""The symbolic state of one path, and what all the paths of one call share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.oracle import Oracle
from magnon_verl.metic.logic.terms import FALSE, Term
from magnon_verl.metic.x86.cells import Cell, Cells
from magnon_verl.metic.x86.image import Piece
from magnon_verl.metic.x86.lift import registers

GENERAL = ("RAX", "RCX", "RDX", "RBX", "RSP", "RBP", "RSI", "RDI", *(f"R{n}" for n in range(8, 16)))
FLAGS = ("CF", "PF", "ZF", "SF", "OF")
VECTOR = tuple(f"XMM{n}" for n in range(16))
RED_ZONE = 128

StopKind = Literal["crash", "wild", "abi", "unsupported", "limit", "unexplored"]


@dataclass(frozen=True, eq=False)
class Region:
    """Memory that the code may touch, at an unknown address."""

    name: str
    base: Term
    size: int
    initial: Callable[[int], Cell]
    kind: Literal["stack", "writable", "constant", "data", "mutable"]
    """`data` is a table in a writable section, and `mutable` a variable of unknown contents."""
    within: "tuple[Region, int] | None" = None
    """For a buffer that overlaps another: the region that holds its bytes, and where in it."""


@dataclass(frozen=True)
class Stop:
    """A way in which a call goes wrong or leaves the model. For an input, the first one counts.

    `crash` is what C leaves undefined too; `wild` is an access that no modelled object explains.
    """

    condition: Term
    kind: StopKind
    message: str


@dataclass
class Call:
    """One symbolic call. Its own unknowns have names that start with `side`."""

    side: str
    oracle: Oracle
    given: Term
    """The inputs that matter."""
    regions: Mapping[Term, Region]
    pieces: Mapping[Piece, Region]
    thorough: bool = True
    """If False, a loop is followed only as far as the known points take it."""
    stops: list[Stop] = field(default_factory=list)
    stopped: Term = FALSE
    _serial: "count[int]" = field(default_factory=count)

    def stop(self, condition: Term, kind: StopKind, message: str) -> None:
        if condition is not FALSE:
            self.stops.append(Stop(condition, kind, message))
            self.stopped = t.bitwise("or", self.stopped, condition)

    def undefined(self, what: str, width: int) -> Term:
        """A value that could be anything."""
        return t.var(f"{self.side}:{what}#{next(self._serial)}", width)


@dataclass
class State:
    """Registers and memory, for the inputs that satisfy every condition in `path`."""

    call: Call
    registers: Cells
    memory: dict[Region, Cells] = field(default_factory=dict)
    path: tuple[Term, ...] = ()
    reached: Term = t.TRUE
    floor: int = 0
    """The lowest offset in the stack that a signal handler would leave alone."""

    def get(self, register: str) -> Term:
        return self.registers.read(*registers()[register])

    def set(self, register: str, value: Term) -> None:
        offset, size = registers()[register]
        assert value.width == 8 * size
        self.registers.write(offset, value)

    def cells(self, region: Region) -> Cells:
        if region not in self.memory:
            self.memory[region] = Cells(region.initial)
        return self.memory[region]

    def read(self, region: Region, offset: int, size: int) -> Term:
        holder, start = region.within or (region, 0)
        return self.cells(holder).read(start + offset, size)

    def write(self, region: Region, offset: int, value: Term) -> None:
        holder, start = region.within or (region, 0)
        self.cells(holder).write(start + offset, value)

    def stop(self, condition: Term, kind: StopKind, message: str) -> None:
        """Record what goes wrong on this path. Whatever it computes afterwards is never used."""
        self.call.stop(t.bitwise("and", self.reached, condition), kind, message)

    def live(self) -> Term:
        """The inputs that matter, and that get here with nothing gone wrong."""
        return t.all_of([self.call.given, t.invert(self.call.stopped), self.reached])

    def fork(self, condition: Term) -> "State":
        """A copy for the inputs that also satisfy the condition."""
        memory = {region: cells.copy() for region, cells in self.memory.items()}
        path, reached = (*self.path, condition), t.bitwise("and", self.reached, condition)
        return State(self.call, self.registers.copy(), memory, path, reached, self.floor)

    def merge(self, other: "State") -> None:
        """Take in a state that no input shares with this one."""
        shared = 0
        while shared < min(len(self.path), len(other.path)):
            if self.path[shared] is not other.path[shared]:
                break
            shared += 1
        mine, theirs = t.all_of(self.path[shared:]), t.all_of(other.path[shared:])
        # Either rest tells the two apart, and the shorter makes the smaller formula.
        choice = mine if len(self.path) <= len(other.path) else t.invert(theirs)
        self.registers.merge(choice, other.registers)
        for region in [*self.memory, *(r for r in other.memory if r not in self.memory)]:
            self.cells(region).merge(choice, other.cells(region))
        either = t.bitwise("or", mine, theirs)
        self.path = self.path[:shared] + (() if either is t.TRUE else (either,))
        self.reached = t.all_of(self.path)


def unknown_registers(side: str) -> Cells:
    """A register file that could hold anything, but for a clear direction flag."""
    cells = Cells(lambda offset: (t.var(f"{side}:register {offset}", 8), 0))
    layout = registers()
    for name in (*GENERAL, *VECTOR):
        cells.write(layout[name][0], t.var(f"{side}:%{name.lower()}", 8 * layout[name][1]))
    for name in FLAGS:
        cells.write(layout[name][0], t.zext(t.var(f"{side}:{name}", 1), 8))
    cells.write(layout["DF"][0], t.const(0, 8))
    return cells
