"""Reads an answer that gives one value twice, as in `1.5 hours (90 minutes)`."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from magnon_verl.envs.maths.notation import Written, read
from magnon_verl.envs.maths.units import TEXT, in_base_units

_ROUGHLY = r"\\approx|\u2248|\b(?:about|approximately|approx\b\.?|roughly)"
_LINK = rf"(?:{_ROUGHLY}|=|\b(?:or|i\.e\.,?|that is,?)(?= ))"
_IN_BRACKETS = re.compile(rf"(.+\S) \( ?((?:{_LINK} ?)*+)([^()]+)\)")
_LINKED = re.compile(rf"(.+?),? ?((?:{_LINK} ?)++)((?:(?!{_LINK}).)+)")
_DOLLARS = re.compile(r"\\\$ ?(\d[\d,.]*+)(?! [a-z])")
_NEXT_UNIT = re.compile(r"(?<=[a-z]),? (?:and )?(?=\d)")

Evaluate = Callable[[Written], float | None]


@dataclass(frozen=True)
class Restated:
    """A value and its repeat, which may be a sum, such as 1 hour 30 minutes."""

    first: Written
    second: tuple[Written, ...]
    roughly: bool

    def holds(self, evaluate: Evaluate) -> bool:
        """Whether the repeat is the same value, so that it offers no second answer."""
        last = self.second[-1]
        if self.second == (self.first,):  # 2 (2) is a product
            return False
        dimension, _ = in_base_units(self.first.unit or last.unit)
        amounts = []
        for part in (self.first, *self.second):
            # The first value takes the repeat's unit in 12\pi, about 37.7 cm, but not a percent.
            unit = part.unit or (self.first.unit or last.unit if dimension else "")
            kind, size = in_base_units(unit)
            value = evaluate(part)
            if value is None or kind != dimension:
                return False
            amounts.append(value * size)
        exact, repeat = amounts[0], sum(amounts[1:])
        if math.isclose(exact, repeat, rel_tol=1e-12):
            return True
        places = len(last.formula.partition(".")[2])
        # Without a word such as "about", 0.75 or 0.8 is a hedge.
        converted = self.first.number is None or self.first.unit != last.unit
        rounds = self.roughly or (converted and places > 0 and len(last.formula.strip("-0.")) > 1)
        return rounds and last.number is not None and abs(exact - repeat) < size / 10**places


def restated(statement: str) -> Restated | None:
    """The two values, if the statement has the form of a value and its repeat."""
    text = re.sub(rf"{TEXT}\{{([^{{}}]*)\}}", r" \1 ", statement)
    text = re.sub(r"\\[,;: ]|\\q?quad|~|\\left(?=\()|\\right(?=\))", " ", text)
    text = " ".join(text.split()).replace(" ^", "^").rstrip(". ")
    text = _DOLLARS.sub(r"\1 dollars", text)
    found = _IN_BRACKETS.fullmatch(text) or _LINKED.fullmatch(text)
    if found is None:
        return None
    first, link, second = found.groups()
    parts = tuple(map(read, _NEXT_UNIT.split(second)))
    return Restated(read(first), parts, re.search(_ROUGHLY, link) is not None)
