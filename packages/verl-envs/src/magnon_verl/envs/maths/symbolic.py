"""Compares formulas that math-verify has parsed.

Its own comparison rounds to six decimals and solves equations loosely, so it decides only what
cannot be evaluated.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from random import Random
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, LatexNormalizationConfig, parse, verify

from magnon_verl.envs.maths.statements import AND, OR, split_outside_brackets

# It warns that its signal-based timeouts are off: the worker's budget takes their place.
logging.getLogger("math_verify").setLevel(logging.ERROR)

_LATEX = LatexExtractionConfig(
    normalization_config=LatexNormalizationConfig(
        basic_latex=True, units=False, malformed_operators=True, nits=True, boxed="all"
    )
)
# The parser adds numbers that stand side by side.
_SIDE_BY_SIDE = re.compile(r"(?<![\w^])\d+ +\d")
_SET_BUILDER = re.compile(
    r"\\\{ ?[a-z] ?(?:\\in ?(?:\\mathbb ?\{?)?([RZ])\}?)? ?(?:\\mid|\\vert|\\colon|[|:])(.+)\\\}"
)
_REALS_WITHOUT = re.compile(r"\\mathbb ?\{?R\}? ?(?:\\setminus|\\backslash|-) ?(.+)")
_INEQUALITY = re.compile(r"[<>]|\\(?:[lgn]eq?|[lg]t)(?![a-z])")
_DIGITS = 120
_DEEPEST = 16
_MOST_MEMBERS = 100
_ROUNDED_DIGITS = 6
_SCALES = (1, 4, 30, 1, 8, 200)
_CONSTANTS = {"e": sympy.E, "i": sympy.I}


@lru_cache(maxsize=1024)
def parsed(formula: str) -> Any:
    """The whole formula as a SymPy value, or None."""
    # It would also read only the innermost of several boxes.
    if _SIDE_BY_SIDE.search(formula) or "$" in formula or "\\boxed" in formula:
        return None
    # The parser's time grows steeply with the depth of brackets.
    depths = accumulate((char in "([") - (char in ")]") for char in formula)
    if max(depths, default=0) > _DEEPEST:
        return None
    if built := _SET_BUILDER.fullmatch(formula):
        return _built_set(built[2].strip(), whole_numbers=built[1] == "Z")
    if rest := _REALS_WITHOUT.fullmatch(formula):
        left_out = parsed(rest[1])
        if isinstance(left_out, sympy.Expr):
            left_out = sympy.FiniteSet(left_out)
        return sympy.Reals - left_out if isinstance(left_out, sympy.Set) else None
    for separator in (re.escape(OR), re.escape(AND), r"[,;](?!\d{3}\b)"):
        parts = split_outside_brackets(formula, separator)
        if len(parts) > 1 and _INEQUALITY.search(formula):
            conditions = [parsed(part) for part in parts]
            if all(map(_is_condition, conditions)):
                return _joined(conditions, separator)
    found = parse(rf"\boxed{{{formula}}}", [_LATEX], "no_fallback", "first_match", None)
    if not found or found[0].has(sympy.nan, sympy.zoo):
        return None
    # Where it cannot read the whole, the parser takes what follows the last equals sign.
    if len(split_outside_brackets(formula, "(?<![<>!])=")) > 1 and not found[0].has(sympy.Eq):
        return None
    # "x = 1 or y = 2" is no solution of a system.
    if OR in formula and "," not in formula and len(_assigned(found[0])) > 1:
        return sympy.Or(*found[0].args)
    return found[0]


def real_value(formula: str) -> float | None:
    """The formula's value, if it is a real number."""
    found = parsed(formula)
    if not isinstance(found, sympy.Expr):
        return None
    value = _exact(found).evalf()
    return float(value) if value.is_Number and value.is_finite else None


def _assigned(value: Any) -> set[str]:
    """The letters that a list gives values to. x_1 and x_2 are both x."""
    members = value.args if isinstance(value, sympy.FiniteSet) else ()
    named = [member for member in members if _assigns(member)]
    return {str(member.lhs)[0] for member in named} if len(named) == len(members) else set()


def _joined(conditions: list[Any], separator: str) -> Any:
    """A comma means "and", unless the conditions cannot hold together."""
    together = sympy.And(*conditions)
    if separator == re.escape(AND):
        return together
    if separator == re.escape(OR):
        return sympy.Or(*conditions)
    apart = len(together.free_symbols) == 1 and _solved(together) == sympy.EmptySet
    return sympy.Or(*conditions) if apart else together


def _built_set(formula: str, *, whole_numbers: bool) -> Any:
    condition = parsed(formula)
    if not _is_condition(condition) or len(condition.free_symbols) != 1:
        return None
    members = _solved(condition)
    if not isinstance(members, sympy.Set):
        return None
    if whole_numbers:
        members = members.intersect(sympy.Integers)
    listable = isinstance(members, sympy.Range) and members.size < _MOST_MEMBERS
    return sympy.FiniteSet(*members) if listable else members


def _solved(condition: Any) -> Any:
    try:
        return _solutions(condition)
    except (NotImplementedError, TypeError, ValueError, AttributeError):
        return None


def equivalent(gold: Any, given: Any) -> bool:
    """Whether two parsed answers mean the same."""
    try:
        return _same(gold, given)
    except MemoryError:
        raise
    except Exception:  # SymPy raises all kinds of errors on formulas that make no sense
        return False


def _same(gold: Any, given: Any) -> bool:
    if gold == given:
        return True
    gold, given = _unchained(gold), _unchained(given)
    if isinstance(gold, sympy.Eq) and isinstance(given, sympy.Eq):
        if gold.lhs == given.lhs and _same(gold.rhs, given.rhs):
            return True
        return _same_relation(gold, given)
    if _assigns(gold) and not _is_condition(given):
        return _same(gold.rhs, given)
    if _assigns(given):
        return _same(gold, given.rhs)
    if isinstance(given, sympy.Eq) and not given.free_symbols:
        return _holds(given) and _same(gold, given.rhs)
    if _is_condition(gold) or _is_condition(given):
        return _same_condition(gold, given)
    if isinstance(gold, sympy.MatrixBase) and isinstance(given, sympy.MatrixBase):
        return gold.shape == given.shape and _in_order(list(gold), list(given))
    if isinstance(gold, sympy.Expr) and isinstance(given, sympy.Expr):
        return _same_value(gold, given)
    return _same_collection(gold, given)


def _unchained(value: Any) -> Any:
    """x = 2 + 3 = 5 says that x is 5."""
    links = getattr(value, "_unsorted_args", ()) if isinstance(value, sympy.And) else ()
    if links and all(isinstance(link, sympy.Eq) and _holds(link) for link in links):
        # In x = 4x = 9, two equations have run together.
        head = links[0].lhs
        run_together = head.is_Symbol and any(link.rhs.has(head) for link in links)
        return value if run_together else sympy.Eq(head, links[-1].rhs, evaluate=False)
    return value


def _holds(step: Any) -> bool:
    """False for a step such as 9 = 18. One that ends in a decimal may round."""
    if step.free_symbols:
        return True
    if isinstance(step.rhs, sympy.Float):
        return bool(abs(_exact(step.lhs) - step.rhs) <= abs(step.rhs) / 20)
    return _same(step.lhs, step.rhs)


def _assigns(value: Any) -> bool:
    if not isinstance(value, sympy.Eq):
        return False
    names = value.lhs.args if isinstance(value.lhs, sympy.Tuple | sympy.Interval) else [value.lhs]
    named = sympy.Symbol | sympy.core.function.AppliedUndef
    return all(isinstance(name, named) for name in names[:2])


def _is_condition(value: Any) -> bool:
    return isinstance(value, sympy.Rel | sympy.And | sympy.Or)


def _same_condition(gold: Any, given: Any) -> bool:
    if isinstance(gold, sympy.Rel) and isinstance(given, sympy.Rel) and _same_relation(gold, given):
        return True
    for connective in (sympy.And, sympy.Or):
        alike = isinstance(gold, connective) and isinstance(given, connective)
        if alike and _in_any_order(gold.args, given.args):
            return True
    if len(gold.free_symbols | given.free_symbols) != 1:
        return False
    gold, given = _solutions(gold), _solutions(given)
    # Conditions that cannot hold are not all one answer.
    solved = isinstance(gold, sympy.Set) and isinstance(given, sympy.Set) and not gold.is_empty
    return solved and _same(gold, given)


def _solutions(value: Any) -> Any:
    """An inequality's solutions. A lone equation is left as it is: solving it may be the task."""
    if isinstance(value, sympy.Eq):
        return value.rhs if isinstance(value.rhs, sympy.Set) else value
    if isinstance(value, sympy.And | sympy.Or):
        parts = [sympy.FiniteSet(p.rhs) if _is_root(p) else _solutions(p) for p in value.args]
        return (sympy.Union if isinstance(value, sympy.Or) else sympy.Intersection)(*parts)
    if isinstance(value, sympy.Complement):
        return sympy.Complement(*value.args)
    return value.doit().as_set() if isinstance(value, sympy.Rel) else value


def _is_root(value: Any) -> bool:
    return _assigns(value) and isinstance(value.rhs, sympy.Expr) and value.rhs.is_number


def _same_relation(gold: Any, given: Any) -> bool:
    """One side less the other differs by a constant factor, which is positive in an inequality."""
    gold, given = (r.reversed if r.rel_op in (">", ">=") else r for r in (gold, given))
    sides = (gold.lhs, gold.rhs, given.lhs, given.rhs)
    if gold.rel_op != given.rel_op or not all(isinstance(side, sympy.Expr) for side in sides):
        return False
    # Solving for the variable may be the task, so x = 2 is not met by 2x = 4.
    if _assigns(gold) and not gold.rhs.free_symbols and gold.lhs not in (given.lhs, given.rhs):
        return False
    pairs = list(_values(_exact(gold.lhs - gold.rhs), _exact(given.lhs - given.rhs)))
    if len(pairs) < 2 or not all(a.is_number and b.is_number and a and b for a, b in pairs):
        return False
    first, *others = ((b / a).evalf(_DIGITS) for a, b in pairs)
    directed = gold.rel_op in ("<", "<=")
    return all(_close(first, other) for other in others) and not (directed and first < 0)


def _same_collection(gold: Any, given: Any) -> bool:
    if isinstance(gold, sympy.Interval) and isinstance(given, sympy.Interval):
        ends = gold.args[2:] == given.args[2:]
        return ends and _in_order(gold.args[:2], given.args[:2])
    if isinstance(gold, sympy.Union) and isinstance(given, sympy.Union):
        return _in_any_order(gold.args, given.args)
    if isinstance(gold, sympy.FiniteSet):
        members = _members(gold)
        if len({member.lhs for member in members if _assigns(member)}) > 1:
            named = all(map(_assigns, _members(given)))
            return (_in_any_order if named else _in_order)(members, _members(given))
        if isinstance(given, sympy.FiniteSet | sympy.Expr):
            return _in_any_order(gold.args, _members(given))
    elif len(_members(gold)) > 1 or isinstance(given, sympy.FiniteSet):
        return _in_order(_members(gold), _members(given))
    return False


def _members(value: Any) -> Sequence[Any]:
    """In the order written. The parser reads a rising pair as an open interval."""
    if isinstance(value, sympy.Interval) and value.is_open:
        return tuple(value.args[:2])
    if isinstance(value, sympy.MatrixBase) and 1 in value.shape:
        return list(value)
    if isinstance(value, sympy.FiniteSet | sympy.Tuple):
        return tuple(getattr(value, "_unsorted_args", value.args))
    return [value]


def _in_order(gold: Sequence[Any], given: Sequence[Any]) -> bool:
    return len(gold) == len(given) and all(map(_same, gold, given))


def _in_any_order(gold: Sequence[Any], given: Sequence[Any]) -> bool:
    left = list(given)
    for member in gold:
        match = next((at for at, other in enumerate(left) if _same(member, other)), None)
        if match is None:
            return False
        del left[match]
    return not left


def _same_value(gold: Any, given: Any) -> bool:
    a, b = _exact(gold), _exact(given)
    if a == b:
        return True
    decimals = [isinstance(value, sympy.Float) for value in (gold, given)]
    if a.is_number and b.is_number and sum(decimals) == 1:
        return _rounds_to(b, a) if decimals[0] else _rounds_to(a, b)
    if (a.is_Rational and b.is_Rational) or a.is_infinite or b.is_infinite:
        return False
    if a == 0:  # nothing is close to zero in proportion
        return bool(b.equals(0))
    pairs = list(_values(a, b))
    if pairs and all(x.is_number and y.is_number for x, y in pairs):
        return all(_close(x, y) for x, y in pairs)
    return bool(verify(a, b, timeout_seconds=None))


def _exact(value: Any) -> Any:
    changes = {number: sympy.Rational(str(number)) for number in value.atoms(sympy.Float)}
    changes |= {s: _CONSTANTS[s.name] for s in value.free_symbols if s.name in _CONSTANTS}
    return value.xreplace(changes).doit()


def _rounds_to(value: Any, decimal: Any) -> bool:
    """Whether a decimal of enough digits is the value, rounded or cut off."""
    if not value.is_finite or not value.is_real:
        return False
    places = next(n for n in range(10**4) if (decimal * 10**n).is_Integer)
    error = abs((value - decimal).evalf(_DIGITS))
    if not places or len(str(abs(decimal * 10**places))) < _ROUNDED_DIGITS:
        return _close(value.evalf(_DIGITS), decimal.evalf(_DIGITS))
    # The last digits of a printed float are noise.
    if error < abs(decimal) * 1e-15:
        return True
    return bool(error * 10**places < (0.999 if abs(decimal) < abs(value) else 0.501))


def _values(a: Any, b: Any) -> Iterator[tuple[Any, Any]]:
    """Both formulas at sample points. Negative points count only where both are real."""
    names = sorted(a.free_symbols | b.free_symbols, key=str)
    rng = Random(0)
    for number, scale in enumerate(_SCALES * 2 if names else [1]):
        signs = (1,) if number < len(_SCALES) else (-1,) if number % 2 else (1, -1)
        point = {
            name: sympy.Float(rng.choice(signs) * scale * rng.uniform(0.1, 1), 2 * _DIGITS)
            for name in names
        }
        x, y = (formula.xreplace(point).evalf(_DIGITS) for formula in (a, b))
        if signs == (1,) or (x.is_real and y.is_real):
            yield x, y


def _close(x: Any, y: Any) -> bool:
    if not (x.is_finite and y.is_finite):
        return False
    return bool(abs((x - y).evalf(_DIGITS)) <= abs(x) * sympy.Float(10) ** (20 - _DIGITS))
