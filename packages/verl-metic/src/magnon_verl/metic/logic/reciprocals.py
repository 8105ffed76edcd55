"""Replaces division by a constant with the other side's multiplication by its reciprocal.

Each replacement is proved on its own. That is a small problem, and afterwards the two sides are
often one term, however much code surrounds the division.
"""

from collections.abc import Callable, Iterator, Mapping

from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.points import Points
from magnon_verl.metic.logic.terms import Term

_TRIES = 3


def is_constant_division(term: Term) -> bool:
    return term.op in ("udiv", "sdiv") and term.args[1].op == "const"


def is_reciprocal(term: Term) -> bool:
    """Whether it is the high part of a product with what looks like a reciprocal."""
    if term.op != "extract" or not term.value or (product := term.args[0]).width < 64:
        return False
    return any(abs(t.signed(weight, product.width)).bit_count() > 4 for weight in product.weights)


def without_divisions(question: Term, points: Points, never: Callable[[Term], bool]) -> Term:
    """An equivalent question. `never` says whether a condition is proved impossible."""
    kept: set[Term] = set()
    while division := next(filter(is_constant_division, _outside(question, kept)), None):
        for twin in list(dict.fromkeys(_twins(division, question, points)))[:_TRIES]:
            if never(_generalised(t.invert(t.eq(division, twin)), division.args[0])):
                question = substitute(question, {division: twin})
                break
        else:
            kept.add(division)
    return question


def _outside(question: Term, kept: set[Term]) -> Iterator[Term]:
    return (term for term in t.walk([question]) if term not in kept)


def _twins(division: Term, question: Term, points: Points) -> Iterator[Term]:
    """Terms without a division that equal this one at every point."""
    width, (dividend, divisor) = division.width, division.args
    wanted = points.values(division)
    # A signed quotient is a shifted product less the sign, and sums are kept flat.
    sign = t.shift("ashr", dividend, t.const(width - 1, 8))
    direction = -1 if t.signed(divisor.value, width) < 0 else 1
    floor = points.values(t.linear([(division, direction), (sign, 1)], 0, width))
    divides: set[Term] = set()
    for term in t.walk([question]):
        if is_constant_division(term) or not divides.isdisjoint(term.args):
            divides.add(term)
        elif term.op != "const":
            if term.op == "extract":  # the question may need only the quotient's low bits
                term = t.extract(term.args[0], term.value, term.args[0].width - term.value)
            seen = [value & t.ones(width) for value in points.values(term)]
            if seen in (wanted, floor):
                fitted = t.zext(t.extract(term, 0, min(width, term.width)), width)
                if seen == wanted:
                    yield fitted
                elif division.op == "sdiv":
                    yield t.linear([(fitted, direction), (sign, -direction)], 0, width)


def _generalised(lemma: Term, dividend: Term) -> Term:
    """The lemma for any dividend, if it needs to know no more about this one."""
    anything = t.var("a dividend", dividend.width, dividend.zeros)
    general = substitute(lemma, {dividend: anything})
    return general if t.variables(general) == [anything] else lemma


def substitute(root: Term, changes: Mapping[Term, Term]) -> Term:
    """The term with some of its parts replaced, and simplified again."""
    new = dict(changes)
    for term in t.walk([root], changes):
        args = [new[arg] for arg in term.args]
        new[term] = term if tuple(args) == term.args else rebuild(term, args)
    return new[root]


def rebuild(term: Term, args: list[Term]) -> Term:
    """The same operation on other operands."""
    match term.op:
        case "sum":
            return t.linear(zip(args, term.weights, strict=True), term.value, term.width)
        case "and" | "or" | "xor":
            return t.bitwise(term.op, *args)
        case "shl" | "lshr" | "ashr":
            return t.shift(term.op, *args)
        case "udiv" | "urem" | "sdiv" | "srem":
            return t.divide(term.op, *args)
        case "extract":
            return t.extract(args[0], term.value, term.width)
        case "sext":
            return t.sext(args[0], term.width)
        case "popcount":
            return t.popcount(args[0], term.width)
    return _PLAIN[term.op](*args)


_PLAIN: dict[str, Callable[..., Term]] = {
    "mul": t.mul,
    "concat": t.concat,
    "eq": t.eq,
    "ult": t.ult,
    "slt": t.slt,
    "ite": t.ite,
}
