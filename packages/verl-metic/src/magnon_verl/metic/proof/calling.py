"""Calls a function symbolically, as the System V ABI lets any caller do."""

from dataclasses import dataclass
from itertools import combinations, product

from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.oracle import Oracle
from magnon_verl.metic.logic.points import Points
from magnon_verl.metic.logic.terms import Term
from magnon_verl.metic.proof.inputs import ADDRESS_BITS, Inputs, mapped, placed_address, separate
from magnon_verl.metic.proof.signature import Integer, Parameter
from magnon_verl.metic.x86.cells import Cell
from magnon_verl.metic.x86.execute import ENTRY, Trace, execute
from magnon_verl.metic.x86.image import Image, Piece
from magnon_verl.metic.x86.machine import GENERAL, Call, Region, State, Stop, unknown_registers

ARGUMENT_REGISTERS = ("RDI", "RSI", "RDX", "RCX", "R8", "R9")
CALLEE_SAVED = ("RBX", "RBP", "R12", "R13", "R14", "R15")
RESULT = "the result"

_STACK_AT, _PIECES_AT = 0x7FFC_0000_0000, 0x1000_0000
_MAX_SEPARATED = 24


@dataclass(frozen=True)
class Run:
    """What a call does. Apart from `stops`, it holds for the inputs that have no stop."""

    stops: list[Stop]
    stopped: Term
    outputs: dict[str, tuple[Integer, Term]]
    """The result, and every element of a buffer that may be written."""
    violations: dict[str, Term]
    """Breaches of the ABI at `ret`."""
    written: frozenset[Parameter]
    entry: dict[str, Term]
    """The general registers on entry."""
    trace: Trace

    def first_stop(self, point: Points) -> Stop | None:
        return next((stop for stop in self.stops if point.value(stop.condition)), None)


def call(
    image: Image, inputs: Inputs, oracle: Oracle, side: str, given: Term, thorough: bool = True
) -> Run:
    """Run the function on the inputs that satisfy `given`. All else in the machine is unknown."""
    on_stack = max(len(inputs.arguments) - len(ARGUMENT_REGISTERS), 0)
    stack = Region(
        "the stack",
        placed_address(f"{side}:the address of the stack", _STACK_AT, 16),
        ENTRY + 8 + 8 * on_stack,
        lambda offset: (t.var(f"{side}:uninitialised stack#{offset // 8}", 64), offset % 8),
        "stack",
    )
    pieces = _place(image, side)
    # A fact left out can only cost a proof; it never makes one.
    tables = [r for p, r in pieces.items() if r.size and not (p.executable or p.merged)]
    own = [stack, *tables[:_MAX_SEPARATED]]
    pairs = [*combinations(own, 2), *product(own, inputs.regions.values())]
    oracle.assume([*inputs.facts, *map(mapped, own), *(separate(*pair) for pair in pairs)])

    regions = {r.base: r for r in (stack, *pieces.values(), *inputs.regions.values())}
    state = State(Call(side, oracle, given, regions, pieces, thorough), unknown_registers(side))
    state.set("RSP", t.plus(stack.base, ENTRY))
    for index, (parameter, value) in enumerate(inputs.arguments.items()):
        if value.width < 64:
            upper = t.var(f"{side}:the bits above `{parameter.name}`", 64 - value.width)
            value = t.concat(upper, value)
        if index < len(ARGUMENT_REGISTERS):
            state.set(ARGUMENT_REGISTERS[index], value)
        else:
            state.write(stack, ENTRY + 8 * (index - len(ARGUMENT_REGISTERS) + 1), value)
    entry = {name: state.get(name) for name in GENERAL}

    trace = execute(image.entry, state, stack)
    final = trace.final or state
    violations = {
        f"%{name.lower()} is not preserved": t.invert(t.eq(final.get(name), entry[name]))
        for name in CALLEE_SAVED
    }
    violations["the direction flag is left set"] = t.invert(t.is_zero(final.get("DF")))
    written = frozenset(
        buffer
        for buffer, region in inputs.regions.items()
        if region.within and final.cells(region.within[0]).written
    )
    shared = state.call
    return Run(
        shared.stops, shared.stopped, _outputs(final, inputs), violations, written, entry, trace
    )


def _outputs(final: State, inputs: Inputs) -> dict[str, tuple[Integer, Term]]:
    outputs = {}
    if result := inputs.signature.result:
        outputs[RESULT] = (result, t.extract(final.get("RAX"), 0, result.width))
    for buffer in inputs.signature.buffers:
        if (region := inputs.regions[buffer]).kind == "writable":
            for index in range(buffer.length or 0):
                value = final.read(region, index * buffer.step, buffer.step)
                outputs[f"{buffer.name}[{index}]"] = (buffer.type, value)
    return outputs


def _place(image: Image, side: str) -> dict[Piece, Region]:
    bases = {
        piece: placed_address(
            f"{side}:the address of {piece.name}",
            _PIECES_AT + (number << 22),
            piece.alignment,
            31 if piece.low else ADDRESS_BITS,
        )
        for number, piece in enumerate(image.pieces)
    }
    return {piece: _region(piece, bases, side) for piece in image.pieces}


def _region(piece: Piece, bases: dict[Piece, Term], side: str) -> Region:
    linked: dict[int, Cell] = {}
    for field in piece.relocations:
        value = t.var(f"{side}:what the linker writes#{bases[piece].name} {field.offset}", 64)
        if field.target:
            value = t.plus(bases[field.target.piece], field.target.offset)
            if field.relative:
                value = t.sub(value, t.plus(bases[piece], field.offset))
        extent = range(field.offset, field.offset + field.size)
        linked |= {at: (value, at - field.offset) for at in extent}

    def initial(offset: int) -> Cell:
        start = offset - offset % 8
        word = int.from_bytes(piece.data[start : start + 8], "little")
        return linked.get(offset) or (t.const(word, 64), offset % 8)

    return Region(
        piece.name,
        bases[piece],
        len(piece.data),
        initial,
        "mutable" if piece.mutable else "data" if piece.writable else "constant",
    )
