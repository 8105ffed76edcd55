"""Splits a question into one case for each value of a loop's trip count.

An unrolled loop is a long chain of choices, which a solver cannot match with a closed form such as
`n * k`. For any one count the chain collapses, and rewriting usually settles the case.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.points import Points
from magnon_verl.metic.logic.reciprocals import rebuild, substitute
from magnon_verl.metic.logic.terms import FALSE, TRUE, Term

_FEWEST_TESTS = 6
_LARGEST_COUNT = 1024


def trip_count(question: Term) -> tuple[Term, int] | None:
    """The term that is compared with the most small constants, if many, and the largest of them."""
    bounds: dict[Term, set[int]] = defaultdict(set)
    for tested, bound in filter(None, map(_test, t.walk([question]))):
        bounds[tested].add(bound)
    count = max(bounds, key=lambda tested: len(bounds[tested]), default=None)
    if count is None or len(bounds[count]) < _FEWEST_TESTS:
        return None
    # Bounds are read as signed, so those of a byte stop at 128 where the loop goes on to 255.
    largest = max(bounds[count])
    return count, count.most if largest >= count.most // 2 else largest


def split(question: Term, count: Term, largest: int) -> Iterator[tuple[Term, bool]]:
    """Questions of which one can be true if and only if this one can.

    Each comes with whether the count is fixed in it. The last is for all larger counts.
    """
    values = range(min(count.most, largest + 1) + 1)
    unknown = t.var("a trip count", count.width, count.zeros)
    general = substitute(question, {count: unknown})
    points = Points(len(values), lambda _: values)
    decided = {unknown}
    for term in t.walk([general]):
        if term.op != "var" and decided.issuperset(term.args):
            decided.add(term)
    columns = {term: points.values(term) for term in decided}
    for value in values:
        is_value = t.eq(count, t.const(value, count.width))
        if is_value is not FALSE:
            yield t.bitwise("and", is_value, _at(general, columns, value)), True
    yield t.bitwise("and", t.ult(t.const(values[-1], count.width), count), question), False


def _test(term: Term) -> tuple[Term, int] | None:
    """What a comparison with a small constant is about, and roughly where it changes."""
    if term.op not in ("eq", "ult", "slt"):
        return None
    inner = t.sub(*term.args)
    step = abs(t.signed(inner.weights[0], inner.width)) if len(inner.weights) == 1 else 1
    constant = t.split_constant(inner)[1]
    bound = abs(t.signed(constant, inner.width)) // step
    if len(inner.weights) > 1:  # such as a remainder
        sides = [side for side in term.args if side.op != "const"]
        if len(sides) > 1:
            return None
        inner = sides[0]
    while (inner.op in ("sum", "sext") and len(inner.args) == 1) or (
        inner.op == "concat" and not inner.args[0].most
    ):
        inner = inner.args[-1]
    return (inner, bound) if inner.op != "const" and bound <= _LARGEST_COUNT else None


def _at(root: Term, columns: Mapping[Term, list[int]], index: int) -> Term:
    """The term at one count. Only the branches that this count takes are rebuilt."""
    new: dict[Term, Term] = {}
    stack = [root]
    while stack:
        term = stack[-1]
        if term in columns:
            new[term] = t.const(columns[term][index], term.width)
        elif term not in new:
            args = _operands_in_use(term, columns, index)
            if missing := [arg for arg in args if arg not in new]:
                stack += missing
                continue
            made = [new[arg] for arg in args]
            if len(args) < len(term.args):
                new[term] = made[0]
            else:
                new[term] = term if tuple(made) == args else rebuild(term, made)
        stack.pop()
    return new[root]


def _operands_in_use(term: Term, columns: Mapping[Term, list[int]], index: int) -> tuple[Term, ...]:
    """All of them, or the one that the term equals at this count."""
    args = term.args
    if term.op == "ite" and args[0] in columns:
        return (args[1] if columns[args[0]][index] else args[2],)
    if term.op in ("and", "or") and term.width == 1:
        absorbing = TRUE if term.op == "or" else FALSE
        for known, other in (args, args[::-1]):
            if known in columns:
                return (absorbing if columns[known][index] == absorbing.value else other,)
    return args
