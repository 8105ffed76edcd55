"""The nodes of bit-vector terms, and what each operator computes. `terms` builds with them."""

import zlib
from collections.abc import Callable, Container, Iterable, Iterator
from weakref import WeakValueDictionary


class Term:
    """A node. `value` is a constant, an extract's lowest bit, or a sum's constant part."""

    __slots__ = (
        "__weakref__", "args", "name", "op", "rank", "slices", "value", "weights", "width", "zeros",
    )  # fmt: skip

    op: str
    width: int
    args: tuple["Term", ...]
    value: int
    weights: tuple[int, ...]
    name: str
    zeros: int
    """The bits that are known to be 0."""
    rank: int
    """Orders operands, the same way in every process."""
    slices: dict[tuple[int, int], "Term"]

    @property
    def most(self) -> int:
        """An upper bound on its unsigned value."""
        return ones(self.width) & ~self.zeros


_interned: WeakValueDictionary[object, Term] = WeakValueDictionary()


def ones(width: int) -> int:
    """The largest number of this width."""
    return (1 << width) - 1


def signed(value: int, width: int) -> int:
    """The bits read as two's complement."""
    return value - (value >> (width - 1) << width)


def _quotient(a: int, b: int, width: int) -> int:
    a, b = signed(a, width), signed(b, width)
    size = abs(a) // abs(b) if b else -1
    return -size if (a < 0) != (b < 0) else size


# Each takes two operands and their width. Division by zero is as in SMT-LIB.
BINARY: dict[str, Callable[[int, int, int], int]] = {
    "and": lambda a, b, w: a & b,
    "or": lambda a, b, w: a | b,
    "xor": lambda a, b, w: a ^ b,
    "mul": lambda a, b, w: a * b,
    "shl": lambda a, b, w: a << min(b, w),
    "lshr": lambda a, b, w: a >> min(b, w),
    "ashr": lambda a, b, w: signed(a, w) >> min(b, w),
    "udiv": lambda a, b, w: a // b if b else -1,
    "urem": lambda a, b, w: a % b if b else a,
    "sdiv": _quotient,
    "srem": lambda a, b, w: a - _quotient(a, b, w) * b,
    "eq": lambda a, b, w: int(a == b),
    "ult": lambda a, b, w: int(a < b),
    "slt": lambda a, b, w: int(signed(a, w) < signed(b, w)),
}


def make(
    op: str,
    width: int,
    args: tuple[Term, ...] = (),
    zeros: int = 0,
    value: int = 0,
    weights: tuple[int, ...] = (),
    name: str = "",
) -> Term:
    """The one node with these parts, without simplifying it."""
    zeros &= (1 << width) - 1
    if zeros == (1 << width) - 1 and op != "const":
        return const(0, width)
    key = (op, width, args, zeros, value, weights, name)
    term = _interned.get(key)
    if term is None:
        term = _interned[key] = Term()
        term.op, term.width, term.args, term.zeros, term.value, term.weights, term.name = key
        term.slices = {}
        label = zlib.crc32((op + name).encode())
        term.rank = hash((label, width, value, weights, *[arg.rank for arg in args]))
    return term


def const(value: int, width: int) -> Term:
    """A number, reduced to the width."""
    value &= (1 << width) - 1
    return make("const", width, (), ~value, value)


def var(name: str, width: int, zeros: int = 0) -> Term:
    """An unknown, but for the bits in `zeros`."""
    return make("var", width, zeros=zeros, name=name)


def walk(roots: Iterable[Term], known: Container[Term] = ()) -> Iterator[Term]:
    """Each term under the roots once, operands first, without entering those in `known`."""
    seen: set[Term] = set()
    stack = [(root, False) for root in roots]
    while stack:
        term, ready = stack.pop()
        if ready:
            yield term
        elif term not in seen and term not in known:
            seen.add(term)
            stack.append((term, True))
            stack.extend([(arg, False) for arg in term.args])


def variables(*roots: Term) -> list[Term]:
    """The unknowns that the terms mention."""
    return [term for term in walk(roots) if term.op == "var"]
