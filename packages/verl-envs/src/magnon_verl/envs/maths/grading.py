"""Decides whether a response's final answer is the right one."""

import re
import sys
from dataclasses import replace
from fractions import Fraction
from types import ModuleType

from magnon_verl.core import TaskError, Verdict
from magnon_verl.core.native import unmetered
from magnon_verl.envs.maths.extraction import (
    MAX_CHARS,
    as_sentence,
    final_statement,
    is_prose,
    value_in,
    with_signs,
)
from magnon_verl.envs.maths.notation import Written, read
from magnon_verl.envs.maths.restating import restated
from magnon_verl.envs.maths.statements import names_agree, with_symbols

_CLOCK = re.compile(r"(\d{1,2}):(\d\d(?::\d\d)?)")
_LONGEST_PRODUCT = 3
_LETTER = re.compile(r"\\(?:text\w*|math\w+|begin|end)\{[^{}]*\}|\\[A-Za-z]+|([A-Za-z])")
_SPARE_LETTERS = "wvuqjkzyxpnmhgfcba"
_CHOICE = re.compile(r"(?:\\\w+\{)? ?\(([A-E])\) ?\}?:?((?:(?!\([A-E]\)|\bor\b).)+)")


def read_gold(answer: str) -> Written:
    """The task's answer, which may be boxed, or follow `####` as in GSM8K."""
    if "####" in answer or "\\boxed" in answer:
        answer = final_statement(answer) or ""
    if " is " in answer and is_prose(answer):
        answer = value_in(answer) or answer
    if len(answer) > MAX_CHARS or not (gold := read(with_signs(answer))).formula:
        raise TaskError(f"The task's answer must have from 1 to {MAX_CHARS} characters.")
    return gold


def grade(gold: Written, response: str) -> Verdict:
    """The verdict. Its feedback quotes only the response."""
    statement = final_statement(response)
    if not statement or len(statement) > MAX_CHARS:
        return Verdict.fail("no_answer", "End with one final answer, inside \\boxed{}.")
    statement = with_signs(statement)
    sentence = with_signs(as_sentence(statement))
    if (
        gold.words is None
        and is_prose(sentence)
        and "=" not in sentence
        and read(statement) != gold
    ):
        statement = value_in(sentence) or statement
    elif gold.words is None and is_prose(statement) and not read(statement).name:
        statement = value_in(statement) or statement
    statement_alone = _without_choice(gold, statement)
    if is_right(gold, read(statement_alone)) or _is_restated(gold, statement_alone):
        return Verdict.passed()
    return Verdict.fail("mismatch", f"The final answer was read as `{statement}`, which is wrong.")


def is_right(gold: Written, given: Written) -> bool:
    """Whether two answers agree. A unit or a name may be left out, but not be another."""
    if gold.unit and given.unit and gold.unit != given.unit:
        return False
    if not names_agree(gold.name, given.name):
        return False
    if _agree(gold, given):
        return True
    if bool(gold.whole) != bool(given.whole):
        return _agree(Written(gold.whole or gold.formula), Written(given.whole or given.formula))
    if gold.unit == given.unit:
        return False
    return "%" in (gold.unit, given.unit) and _agree(_as_share(gold), _as_share(given))


def _is_restated(gold: Written, statement: str) -> bool:
    """The first of two equal values counts, unless the task asks for the unit of the second."""
    both = restated(statement)
    if both is None:
        return False
    given = both.first
    if len(both.second) == 1 and gold.unit and gold.unit == both.second[0].unit != given.unit:
        given = replace(both.second[0], name=given.name)
    return is_right(gold, given) and both.holds(_value)


def _value(answer: Written) -> float | None:
    answer = Written(answer.formula.rpartition("=")[2].strip())
    if answer.number is not None:
        return float(answer.number) if abs(answer.number) < sys.float_info.max else None
    value: float | None = _symbolic().real_value(answer.formula)
    return value


def _without_choice(gold: Written, statement: str) -> str:
    """Of "(C) 12", the letter or the value: whichever kind the task's answer is."""
    if not (choice := _CHOICE.fullmatch(statement)) or not choice[2].strip("\\ }."):
        return statement
    return choice[1] if gold.words in tuple("abcde") else choice[2]


def _cases_apart(*formulas: str) -> list[str]:
    """The parser ignores case. Where a formula has both R and r, R gets another letter."""
    letters = [set(_LETTER.findall(formula)) for formula in formulas]
    clashes = {c for found in letters for c in found if c.isupper() and c.lower() in found}
    used = {letter.lower() for found in letters for letter in found}
    spare = (letter for letter in _SPARE_LETTERS if letter not in used)
    renamed = dict(zip(sorted(clashes), spare, strict=False))
    return [_LETTER.sub(lambda found: renamed.get(found[0], found[0]), f) for f in formulas]


def _as_share(answer: Written) -> Written:
    return Written(rf"\frac{{{answer.formula}}}{{100}}") if answer.unit == "%" else answer


def _agree(gold: Written, given: Written) -> bool:
    if gold.formula == given.formula:
        return True
    if gold.number is not None and given.number is not None:
        return _same_number(gold.number, given.number)
    clocks = _CLOCK.fullmatch(gold.formula), _CLOCK.fullmatch(given.formula)
    if clocks[0] and clocks[1]:
        return (int(clocks[0][1]), clocks[0][2]) == (int(clocks[1][1]), clocks[1][2])
    if gold.words and _is_a_word(gold.words):
        return gold.words == given.words
    # "Ada" is a name in any case, but R - r is not r - R.
    if gold.words and gold.words == given.words and "-" not in gold.words:
        return True
    symbolic = _symbolic()
    formulas = with_symbols([gold.formula, given.formula])
    expected, found = map(symbolic.parsed, _cases_apart(*formulas))
    if expected is None:
        return gold.formula.replace(" ", "") == given.formula.replace(" ", "")
    return found is not None and bool(symbolic.equivalent(expected, found))


def _same_number(gold: Fraction, given: Fraction) -> bool:
    # The last digits of a printed float are noise: 0.30000000000000004.
    noise = abs(gold) / 10**15 if given.denominator > 10**6 else 0
    return abs(gold - given) <= noise


def _is_a_word(letters: str) -> bool:
    """As opposed to a formula, such as xy or a - b."""
    return any(len(part) > _LONGEST_PRODUCT for part in re.findall("[a-z]+", letters)) or (
        letters in ("yes", "no", "odd")
    )


def _symbolic() -> ModuleType:
    """SymPy takes seconds to load, which plain numbers never need, and no answer should pay."""
    if loaded := sys.modules.get("magnon_verl.envs.maths.symbolic"):
        return loaded
    with unmetered():
        from magnon_verl.envs.maths import symbolic

        symbolic.parsed(r"\frac{x + 1}{\sqrt{2}} = (1, 2)")
    return symbolic
