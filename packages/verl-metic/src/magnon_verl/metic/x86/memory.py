"""Loads and stores. An access must lie wholly inside one region, wherever the regions are."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.oracle import Undecided
from magnon_verl.metic.logic.terms import FALSE, TRUE, Term
from magnon_verl.metic.x86.decode import Unsupported
from magnon_verl.metic.x86.machine import Region, State

_MAX_OFFSETS = 4096


@dataclass(frozen=True)
class _Target:
    region: Region
    offset: Term
    chosen: Term
    """When the address comes from this region's base."""
    inside: Term
    possible: Sequence[int]


def check(state: State, address: Term, size: int, text: str, guard: Term, writes: bool) -> None:
    """Record the inputs for which an access is not allowed."""
    _locate(state, address, size, text, guard, writes)


def load(state: State, address: Term, size: int, text: str, guard: Term = TRUE) -> Term:
    """The value at an address, for the inputs that satisfy `guard`."""
    value = None
    for target in _locate(state, address, size, text, guard, writes=False):
        found = _select(state, target, target.possible, size)
        value = found if value is None else t.ite(target.inside, found, value)
    return value or t.const(0, 8 * size)


def store(state: State, address: Term, value: Term, text: str, guard: Term = TRUE) -> None:
    """Write a value, for the inputs that satisfy `guard`."""
    size = value.width // 8
    for target in _locate(state, address, size, text, guard, writes=True):
        for offset in target.possible:
            here = t.all_of([guard, target.chosen, t.eq(target.offset, t.const(offset, 64))])
            old = value if here is TRUE else state.read(target.region, offset, size)
            state.write(target.region, offset, t.ite(here, value, old))


def _locate(
    state: State, address: Term, size: int, text: str, guard: Term, writes: bool
) -> list[_Target]:
    known = state.call.regions
    # An address that does not depend on a region's base cannot be inside it wherever it is.
    regions = [known[unknown] for unknown in t.variables(address) if unknown in known]
    targets = []
    for region in regions:
        if region.kind == "mutable" or (writes and region.kind == "data"):
            raise Unsupported(
                f"a global variable (`{text}` in {region.name}; use `const` or .rodata)"
            )
        least, most = state.floor if region.kind == "stack" else 0, region.size - size
        offset = t.sub(address, region.base)
        chosen = _derives(address, region.base) if len(regions) > 1 else TRUE
        inside = t.bitwise("and", chosen, _between(offset, least, most))
        if writes and region.kind == "constant":
            message = f"`{text}` writes to {region.name}, which may only be read"
            state.stop(t.bitwise("and", guard, inside), "wild", message)
        elif inside is not FALSE and (
            possible := _possible(state, region, offset, inside, least, most)
        ):
            targets.append(_Target(region, offset, chosen, inside, possible))
    outside = t.invert(t.any_of(target.inside for target in targets))
    where = " and ".join(dict.fromkeys(r.name for r in regions)) or "the memory that it may use"
    message = f"`{text}` {'writes' if writes else 'reads'} outside {where}"
    state.stop(t.bitwise("and", guard, outside), "crash" if regions else "wild", message)
    return targets


def _derives(address: Term, base: Term) -> Term:
    """When an address is computed from this base. `c ? a : b` points into one of the two only.

    The other may lie at the same address, or just where an overrun would land.
    """
    derives: dict[Term, Term] = {}
    for term in t.walk([address]):
        if term.op == "ite":
            condition, a, b = term.args
            derives[term] = t.ite(condition, derives[a], derives[b])
        else:
            derives[term] = TRUE if term is base else t.any_of(derives[arg] for arg in term.args)
    return derives[address]


def _between(offset: Term, least: int, most: int) -> Term:
    if most < least:
        return FALSE
    return t.ult(t.plus(offset, -least), t.const(most - least + 1, 64))


def _possible(
    state: State, region: Region, offset: Term, inside: Term, least: int, most: int
) -> range:
    """Covers every offset that a live input can give inside the region, `least` to `most`."""
    if offset.op == "const":
        return range(offset.value, offset.value + 1)
    index, start = t.split_constant(offset)
    stride = 1 << t.low_zeros(index)
    if start + index.most < 2**64:
        least, most = max(least, start), min(most, start + index.most)
    elif region.kind == "stack":
        with suppress(Undecided):
            least, most = _narrow(state, offset, inside, least)
    possible = range(least + (start - least) % stride, most + 1, stride)
    if len(possible) > _MAX_OFFSETS:
        raise Unsupported(f"an index into {region.name} with over {_MAX_OFFSETS} possible values")
    return possible


def _narrow(state: State, offset: Term, inside: Term, least: int) -> tuple[int, int]:
    """Find an array's extent, or a store into it would make every other local uncertain."""
    oracle = state.call.oracle
    live = t.bitwise("and", state.live(), inside)
    while True:
        seen = oracle.seen(offset, live) or {least}
        beyond = t.bitwise("and", live, t.invert(_between(offset, min(seen), max(seen))))
        if oracle.find(beyond, cpu_s=0.5) is None:
            return min(seen), max(seen)


def _select(state: State, target: _Target, possible: Sequence[int], size: int) -> Term:
    if len(possible) == 1:
        return state.read(target.region, possible[0], size)
    bit = (possible[0] ^ possible[-1]).bit_length() - 1
    high = [at for at in possible if at >> bit & 1]
    return t.ite(
        t.extract(target.offset, bit, 1),
        _select(state, target, high, size),
        _select(state, target, possible[: -len(high)], size),
    )
