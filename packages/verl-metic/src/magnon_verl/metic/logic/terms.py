"""Bit-vector terms that simplify as they are built. A condition is a term of width 1.

Equal terms are one object, so most correct answers are proved by `is`, without a solver.
"""

from collections.abc import Iterable
from functools import reduce

from magnon_verl.metic.logic.nodes import BINARY as BINARY
from magnon_verl.metic.logic.nodes import Term as Term
from magnon_verl.metic.logic.nodes import const as const
from magnon_verl.metic.logic.nodes import make
from magnon_verl.metic.logic.nodes import ones as ones
from magnon_verl.metic.logic.nodes import signed as signed
from magnon_verl.metic.logic.nodes import var as var
from magnon_verl.metic.logic.nodes import variables as variables
from magnon_verl.metic.logic.nodes import walk as walk

_MAX_ADDENDS = 128

TRUE, FALSE = const(1, 1), const(0, 1)


def low_zeros(term: Term) -> int:
    """How many of the lowest bits are known to be 0."""
    return (~term.zeros & (term.zeros + 1)).bit_length() - 1


def _above(most: int) -> int:
    return -1 << most.bit_length()


def _addends(term: Term) -> tuple[dict[Term, int], int]:
    if term.op == "const":
        return {}, term.value
    if term.op == "sum" and len(term.args) <= _MAX_ADDENDS:
        return dict(zip(term.args, term.weights, strict=True)), term.value
    return {term: 1}, 0


def linear(parts: Iterable[tuple[Term, int]], constant: int, width: int) -> Term:
    """A weighted sum, in a form that does not depend on the order of its additions."""
    mask = ones(width)
    total: dict[Term, int] = {}
    for part, weight in parts:
        addends, offset = _addends(part)
        constant += offset * weight
        for addend, inner in addends.items():
            total[addend] = (total.get(addend, 0) + inner * weight) & mask
    constant &= mask
    args = tuple(sorted((addend for addend in total if total[addend]), key=lambda t: t.rank))
    weights = tuple(total[addend] for addend in args)
    if not args:
        return const(constant, width)
    if weights == (1,) and not constant:
        return args[0]
    most, low = constant, constant
    for addend, weight in zip(args, weights, strict=True):
        most += addend.most * weight
        low |= weight << low_zeros(addend)
    return make("sum", width, args, _above(most) | ((low & -low) - 1), constant, weights)


def add(a: Term, b: Term) -> Term:
    return linear(((a, 1), (b, 1)), 0, a.width)


def sub(a: Term, b: Term) -> Term:
    return linear(((a, 1), (b, -1)), 0, a.width)


def plus(a: Term, constant: int) -> Term:
    return linear(((a, 1),), constant, a.width)


def split_constant(term: Term) -> tuple[Term, int]:
    """A term as a variable part and a constant that add up to it."""
    constant = term.value if term.op in ("const", "sum") else 0
    return (plus(term, -constant) if constant else term), constant


def _ordered(a: Term, b: Term) -> tuple[Term, Term]:
    swap = a.op == "const" or (b.op != "const" and a.rank > b.rank)
    return (b, a) if swap else (a, b)


def mul(a: Term, b: Term) -> Term:
    a, b = _ordered(a, b)
    if b.op == "const":
        return linear(((a, b.value),), 0, a.width)
    for x, y in ((a, b), (b, a)):
        if x.op == "sum" and len(x.args) == 1 and not x.value:
            return linear(((mul(x.args[0], y), x.weights[0]),), 0, a.width)
    return make("mul", a.width, (a, b), _above(a.most * b.most))


def bitwise(op: str, a: Term, b: Term) -> Term:
    """`and`, `or` or `xor`."""
    a, b = _ordered(a, b)
    width, mask = a.width, ones(a.width)
    if a.op == "const":
        return const(BINARY[op](a.value, b.value, width), width)
    if a is b:
        return const(0, width) if op == "xor" else a
    if b.op == "const":
        if (simpler := _with_constant(op, a, b.value)) is not None:
            return simpler
    else:
        for x, y in ((a, b), (b, a)):
            if x.op == "xor" and y in x.args:
                other = x.args[x.args[0] is y]
                if op == "xor":
                    return other
                if other.op == "const" and other.value == mask:
                    return const(0 if op == "and" else mask, width)
            if op == x.op == "xor" and x.args[1].op == "const":
                return bitwise(op, bitwise(op, x.args[0], y), x.args[1])
    zeros = a.zeros | b.zeros if op == "and" else a.zeros & b.zeros
    if 0 < (used := (mask & ~zeros).bit_length()) < width:
        return zext(bitwise(op, extract(a, 0, used), extract(b, 0, used)), width)
    return make(op, width, (a, b), zeros)


def _with_constant(op: str, a: Term, value: int) -> Term | None:
    width = a.width
    if a.op == op and a.args[1].op == "const":
        return bitwise(op, a.args[0], const(BINARY[op](a.args[1].value, value, width), width))
    if op != "and":
        if op == "or" and not a.most & ~value:
            return const(value, width)
        return None if value else a
    if not a.most & ~value:
        return a
    cleared = ones(width) & ~value
    if a.op == "sum" and not cleared & (cleared + 1):
        rest, constant = split_constant(a)
        if not cleared & ~rest.zeros:  # aligning a pointer whose own alignment is known
            return plus(rest, constant & value)
    return None


def invert(a: Term) -> Term:
    return bitwise("xor", a, const(-1, a.width))


def all_of(conditions: Iterable[Term]) -> Term:
    return reduce(lambda a, b: bitwise("and", a, b), conditions, TRUE)


def any_of(conditions: Iterable[Term]) -> Term:
    return reduce(lambda a, b: bitwise("or", a, b), conditions, FALSE)


def shift(op: str, a: Term, count: Term) -> Term:
    """`shl`, `lshr` or `ashr`, by a count of any width."""
    width = a.width
    if count.op == "const":
        by = min(count.value, width - (op == "ashr"))
        if op == "shl" or by == width:
            return linear(((a, 1 << by),), 0, width)
        return (zext if op == "lshr" else sext)(extract(a, by, width - by), width)
    if count.width > width:
        limit = const(width, count.width)
        count = extract(ite(ult(count, limit), count, limit), 0, width)
    return make(op, width, (a, zext(count, width)), _above(a.most) if op == "lshr" else 0)


def divide(op: str, a: Term, b: Term) -> Term:
    """`udiv`, `urem`, `sdiv` or `srem`."""
    if a.op == b.op == "const":
        return const(BINARY[op](a.value, b.value, a.width), a.width)
    if b.op == "const" and b.value:
        if op.endswith("rem"):  # as compilers compute it
            return linear(((a, 1), (divide(f"{op[0]}div", a, b), -b.value)), 0, a.width)
        if op == "udiv":
            return make(op, a.width, (a, b), _above(a.most // b.value))
    return make(op, a.width, (a, b), _above(a.most) if op == "urem" else 0)


def concat(high: Term, low: Term) -> Term:
    width = high.width + low.width
    if high.op == "const":
        if low.op == "const":
            return const(high.value << low.width | low.value, width)
        if low.op == "concat" and low.args[0].op == "const":
            return concat(concat(high, low.args[0]), low.args[1])
    if high.op == "extract" and high.value >= low.width:
        whole, start = high.args[0], high.value - low.width
        if extract(whole, start, low.width) is low:
            return extract(whole, start, width)
    return make("concat", width, (high, low), high.zeros << low.width | low.zeros)


def zext(a: Term, width: int) -> Term:
    return a if width == a.width else concat(const(0, width - a.width), a)


def sext(a: Term, width: int) -> Term:
    if a.op == "const":
        return const(signed(a.value, a.width), width)
    if width == a.width or a.zeros >> (a.width - 1):
        return zext(a, width)
    return make("sext", width, a.args if a.op == "sext" else (a,), a.zeros)


def extract(a: Term, low: int, width: int) -> Term:
    """`width` bits, from bit `low` up."""
    if width == a.width:
        return a
    if a.op == "const":
        return const(a.value >> low, width)
    if (low, width) not in a.slices:
        assert 0 < width <= a.width - low
        a.slices[low, width] = _slice(a, low, width)
    return a.slices[low, width]


def _slice(a: Term, low: int, width: int) -> Term:
    op = a.op
    if op == "extract":
        return extract(a.args[0], a.value + low, width)
    if op == "concat":
        upper, lower = a.args
        if low >= lower.width:
            return extract(upper, low - lower.width, width)
        if (kept := lower.width - low) >= width:
            return extract(lower, low, width)
        return concat(extract(upper, 0, width - kept), extract(lower, low, kept))
    if op == "sext":
        inner = a.args[0]
        start = min(low, inner.width - 1)
        return sext(extract(inner, start, min(width, inner.width - start)), width)
    if op == "sum":
        if not low:
            narrow = (extract(addend, 0, width) for addend in a.args)
            return linear(zip(narrow, a.weights, strict=True), a.value, width)
        by = a.weights[0].bit_length() - 1
        if not a.value and a.weights == (1 << by,) and low >= by:
            return extract(a.args[0], low - by, width)
    if op == "mul" and not low:
        return mul(extract(a.args[0], 0, width), extract(a.args[1], 0, width))
    if not low or a.width > 64:
        if op in ("and", "or", "xor"):
            return bitwise(op, extract(a.args[0], low, width), extract(a.args[1], low, width))
        if op == "ite":
            return ite(a.args[0], extract(a.args[1], low, width), extract(a.args[2], low, width))
    return make("extract", width, (a,), a.zeros >> low, low)


def sign(a: Term) -> Term:
    return extract(a, a.width - 1, 1)


def popcount(a: Term, width: int) -> Term:
    if a.op == "const":
        return const(a.value.bit_count(), width)
    if a.most < 256:  # nearly always for the parity flag, which is rarely read
        return make("popcount", width, (a,), _above(8))
    return linear(((zext(extract(a, bit, 1), width), 1) for bit in range(a.width)), 0, width)


def eq(a: Term, b: Term) -> Term:
    if a is b:
        return TRUE
    if a.width == 1:
        return invert(bitwise("xor", a, b))
    if "sum" in (a.op, b.op):
        addends, constant = _addends(sub(a, b))
        weights, minus = sorted(addends.values()), ones(a.width)
        if not addends:
            return FALSE if constant else TRUE
        if weights in ([1], [minus]):
            a, b = next(iter(addends)), const(-constant * weights[0], a.width)
        elif weights == [1, minus] and not constant:
            a, b = addends
    a, b = _ordered(a, b)
    if a.op == "const":
        return const(a.value == b.value, 1)
    if b.op == "const" and b.value & a.zeros:
        return FALSE
    if (used := (a.most | b.most).bit_length()) < a.width:
        return eq(extract(a, 0, used), extract(b, 0, used))
    return make("eq", 1, (a, b))


def is_zero(a: Term) -> Term:
    return eq(a, const(0, a.width))


def ult(a: Term, b: Term) -> Term:
    if a is b or (a.value if a.op == "const" else 0) >= b.most:
        return FALSE
    if b.op == "const" and a.most < b.value:
        return TRUE
    if "sum" in (a.op, b.op):
        (x, i), (y, j) = split_constant(a), split_constant(b)
        if x is y and x.most + max(i, j) <= ones(a.width):
            return const(i < j, 1)
    return make("ult", 1, (a, b))


def slt(a: Term, b: Term) -> Term:
    if a.op == b.op == "const":
        return const(BINARY["slt"](a.value, b.value, a.width), 1)
    if not b.most:
        return sign(a)
    if a is b or (a.zeros & b.zeros) >> (a.width - 1):
        return ult(a, b)
    return make("slt", 1, (a, b))


def _sum_width(term: Term) -> int:
    """The width of the sum that a term is, or extends with zeros. For other terms, 0."""
    if term.op == "concat" and not term.args[0].most:
        term = term.args[1]
    return term.width if term.op == "sum" else 0


def ite(condition: Term, a: Term, b: Term) -> Term:
    if condition is TRUE or a is b:
        return a
    if condition is FALSE:
        return b
    if condition.op == "xor" and condition.args[1] is TRUE:
        return ite(condition.args[0], b, a)
    width = a.width
    # A sum that is cut narrower no longer shares its addends with the next total.
    used = max((a.most | b.most).bit_length(), _sum_width(a), _sum_width(b))
    if used < width:
        return zext(ite(condition, extract(a, 0, used), extract(b, 0, used)), width)
    if width == 1 and a.op == b.op == "const":
        return condition if a.value else invert(condition)
    if "sum" in (a.op, b.op):
        others = _addends(b)[0]
        shared = [part for part in _addends(a)[0].items() if others.get(part[0]) == part[1]]
        if shared:  # keeps a pointer's base, or a running total, outside the choice
            common = linear(shared, 0, width)
            return add(common, ite(condition, sub(a, common), sub(b, common)))
    return make("ite", width, (condition, a, b), a.zeros & b.zeros)
