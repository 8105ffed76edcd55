"""Finds where an indirect jump can go, such as one through a jump table."""

from collections.abc import Mapping

from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.points import Points
from magnon_verl.metic.logic.reciprocals import substitute
from magnon_verl.metic.logic.terms import FALSE, TRUE, Term
from magnon_verl.metic.x86.decode import Instruction, Unsupported
from magnon_verl.metic.x86.image import Piece, Place
from magnon_verl.metic.x86.machine import Region, State
from magnon_verl.metic.x86.operands import Operands

MAX_ENTRIES = 1024


def destinations(state: State, instruction: Instruction) -> dict[Place, Term]:
    """Each place that a live input jumps to, and when. The solver shows that there is no other."""
    call, text = state.call, instruction.text
    address = Operands(state, instruction).read(0)
    distances = _whole_distances(call.pieces)
    code = {region.base: piece for piece, region in call.pieces.items() if piece.executable}
    live = state.live()
    found: dict[Place, Term] = {}
    covered = FALSE
    for _ in range(MAX_ENTRIES + 1):
        point = call.oracle.find(t.bitwise("and", live, t.invert(covered)))
        if point is None:
            return found
        chosen, entry = _choice_at(point, address)
        entry = substitute(entry, distances)
        base = next((unknown for unknown in t.variables(entry) if unknown in code), None)
        if base is None:
            message = f"an indirect jump to something other than a label (`{text}`)"
            state.stop(t.invert(covered), "unsupported", message)
            return found
        piece, offset = code[base], t.sub(entry, base)
        outside = t.invert(t.ult(offset, t.const(len(piece.data), 64)))
        if point.value(outside):
            here = t.bitwise("and", chosen, outside)
            state.stop(here, "wild", f"`{text}` jumps outside {piece.name}")
        else:
            place = Place(piece, point.value(offset))
            here = t.bitwise("and", chosen, t.eq(offset, t.const(place.offset, 64)))
            found[place] = t.bitwise("or", found.get(place, FALSE), here)
        covered = t.bitwise("or", covered, here)
    raise Unsupported(f"an indirect jump with over {MAX_ENTRIES} entries (`{text}`)")


def _choice_at(point: Points, address: Term) -> tuple[Term, Term]:
    """When the address is chosen as it is at this point, and what it then is."""
    conditions = []
    while choices := [term for term in t.walk([address]) if term.op == "ite"]:
        condition = choices[-1].args[0]  # the outermost
        holds = point.value(condition)
        conditions.append(condition if holds else t.invert(condition))
        address = substitute(address, {condition: TRUE if holds else FALSE})
    return t.all_of(conditions), address


def _whole_distances(pieces: Mapping[Piece, Region]) -> dict[Term, Term]:
    """What each 32-bit `.long label - table` is when widened. A linker fails if it does not fit."""
    distances = (
        t.sub(
            t.plus(pieces[field.target.piece].base, field.target.offset),
            t.plus(region.base, field.offset),
        )
        for piece, region in pieces.items()
        for field in piece.relocations
        if field.relative and field.target
    )
    return {t.sext(t.extract(distance, 0, 32), 64): distance for distance in distances}
