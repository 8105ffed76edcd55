"""Rewrites an answer into notation that math-verify reads correctly, and sets its unit apart."""

import re
from dataclasses import dataclass
from fractions import Fraction

from magnon_verl.envs.maths.statements import split_name, with_commas, with_connectives
from magnon_verl.envs.maths.units import (
    CHANGES_VALUE,
    COUNTS,
    PLAIN_NUMBER,
    TEXT,
    known_unit,
    split_unit,
)

_CHARACTERS = str.maketrans(
    {
        "\u2212": "-",
        "\u2013": "-",
        "\u00d7": r"\times ",
        "\u00b7": r"\cdot ",
        "\u00f7": "/",
        "\u03c0": r"\pi ",
        "\u221a": r"\sqrt",
        "\u221e": r"\infty ",
        "\u2264": r"\le ",
        "\u2265": r"\ge ",
        "\u00b2": "^2",
        "\u00b3": "^3",
        "\u00b0": r"^\circ",
        "\u2260": r"\ne ",
        "\u2208": r"\in ",
        "\u222a": r"\cup ",
        "\u211d": r"\mathbb{R}",
        "\u2228": r"\lor ",
        "\u2227": r"\land ",
        "\u03a9": r"\Omega ",
        "\u2032": "'",
        **dict.fromkeys("\u00a0\u2009\u200a\u202f", " "),
        "\u20ac": "",
        "\u00a3": "",
        "\u2248": r"\approx ",
        "\u00bd": r"\frac{1}{2}",
        "\u2153": r"\frac{1}{3}",
        "\u00bc": r"\frac{1}{4}",
        "\u00be": r"\frac{3}{4}",
        "\u2705": "",
        "\u3002": "",
    }
)
_ORDINAL = "(?:st|nd|rd|th)"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (
            r"\\?\$|(?<!\\)\\[()\[\]!]|\\(?:left|right|middle|[bB]igg?[lrm]?|displaystyle)(?![a-z])",
            "",
        ),
        (r"\{\\[,;: ]\}|(?<!\\)\\[,;: ]|\\(?:q?quad|thinspace)|~", " "),
        (r"\^\{?\\prime\}?", "'"),
        (r"\\([lg]e)qslant", r"\\\1"),
        (r"\\(?:SI|qty)\{([^{}]*)\}", r"\1\\text"),
        (r"<\|\w+\|>|\\(?:text)?color\{\w+\}|\\text\{ ?(?i:(?:final )?answer):? ?\}:?", ""),
        (r"\s+", " "),
        (r"\A ?\\(?:approx|boxed(?= \d))", ""),
        (r"\\(?:boldsymbol|bm|underline)\{", r"\\mathbf{"),
        (r"\A ?\{([^{},]+)\} ?\Z", r"\1"),
        (r"(?:\A|(?<==)) ?\\boxed\{(.*)\} ?\Z", r"\1"),
        (r"\\varnothing", r"\\emptyset"),
        (r"\\langle", "("),
        (r"\\rangle", ")"),
        (r"\\degree|\^\{\\circ\}", r"^\\circ"),
        (rf"\^\\circ ?(?:[CF]|{TEXT}\{{ ?[CF]\}}) ?\Z", r"^\\circ"),
        (r"(sin|cos|tan) ?(?:(\d+) ?\^\\circ|\((\d+) ?\^\\circ\))", r"\1(\\frac{\2\3\\pi}{180})"),
        (rf"\A(\d+)(?:{_ORDINAL}|\^?\{{?(?:{TEXT})?\{{{_ORDINAL}\}}\}}?)\.?\Z", r"\1"),
        (rf"\A ?{TEXT}\{{ ?(-?\d[\d.,:]*) ([^{{}}]+)\}} ?\Z", r"\1 \2"),
        (rf"(?<=[\d}}]) ?{TEXT}\{{ ?[(\[]([A-Za-z/ ]+)[)\]] ?\}}", r"\\text{ \1}"),
        (rf"(?<=\d) ?(?:{TEXT}\{{ ?times\}}|times)\.?\Z", ""),
        (r"\A(?:[ `]|\*\*)+|(?:[ .`]|\*\*)+\Z", ""),
        (r"\*\*(?= [a-z])", ""),
        (r"\*\*", "^"),
        (rf"{TEXT}\{{ ?([ei]|-?[\d.,:]+) ?\}}", r" \1"),
        (r"\{,\}", ","),
        (r"\\(?:[cdst]|nice)frac", r"\\frac"),
        (r"\\[dt]binom", r"\\binom"),
        (r"\\frac ?(\\pi|\w)", r"\\frac{\1}"),
        (r"(\\frac\{[^{}]*\}) ?(\\pi|\w)", r"\1{\2}"),
        (r"(?<![\\a-z])(sqrt|pi|sin|cos|tan|ln|log)(?![a-z])", r"\\\1"),
        (r"(?<![\w.])(\d+(?:\.\d+)?)[eE]([-+]?\d+)\Z", r"\1\\times 10^{\2}"),
        (r"(?<![\d.^_])(\d{1,3}) (?=\d{3}(?!\d))", r"\1,"),
        (r"(?<![\w.^])(\d+) (\d+)/(\d+)", r"\1\\frac{\2}{\3}"),
        (r"(?<![\w.^])(\d+)\^(-?\d{2,}|-\d)", r"\1^{\2}"),
        (r"\\sqrt ?(\d+)", r"\\sqrt{\1}"),
        # The parser would read 2(3) as a mixed number, and add.
        (r"((?<![\w.^])[\d.]+|\)) ?(?=\(|\\sqrt|\\binom)", r"\1\\cdot "),
        (r"\) ?(?=\d|\\frac)", r")\\cdot "),
    )
]
_REPEATING = re.compile(r"(\d*)\.(\d*)\\(?:overline|bar)\{(\d+)\}")
_ROOT = re.compile(r"\\sqrt ?\(")
_WORDS = r"[A-Za-z][A-Za-z./' -]*+"
_ONLY_TEXT = re.compile(rf"(?:{TEXT}\{{)? ?\(?({_WORDS})\)? ?\}}?")
_GLOSS = re.compile(
    rf"(?<=\S)(?:\s|\\[,;: ]|\\q?quad)*+(?:{TEXT}\{{ *\(([^(){{}}]+)\)\.? *\}}"
    rf"|\( *{TEXT}\{{([^(){{}}]+)\}} *\)|(?<= )\(([a-z]{{2,}} [^(){{}}\\]+)\))[ .]*\Z"
)
_GLOSS_IN_UNIT = re.compile(rf"({TEXT}\{{ *[a-z][^(){{}}]*)(\([^(){{}}]+\)\.? *\}})[ .]*\Z")
_PRECISION = re.compile(
    r"approx\w*\.?|rounded|exact(?:ly)?"
    r"|(?:(?:rounded|correct) )?(?:to )?(?:the nearest \w+(?: number)?"
    r"|\w+ (?:decimal places?|significant (?:figures|digits)|d\.?p\.?|s\.?f\.?))"
)
_ANOTHER_VALUE = re.compile(rf"\d|\b(?:{CHANGES_VALUE})\b|\A(?:{'|'.join(COUNTS)})\Z")


@dataclass(frozen=True)
class Written:
    """An answer's formula, apart from its unit and the name of the quantity that it gives."""

    formula: str
    unit: str = ""
    """Empty also for a unit that cannot be told from others, such as eggs."""
    name: str = ""
    whole: str = ""
    """The formula with its unit, where that may be a variable instead, as in `2 h`."""

    @property
    def number(self) -> Fraction | None:
        """The value, if the formula is a plain integer or decimal."""
        if self.words in COUNTS:
            return Fraction(COUNTS.index(self.words))
        plain = PLAIN_NUMBER.fullmatch(self.formula)
        return Fraction(self.formula.replace(",", "")) if plain else None

    @property
    def words(self) -> str | None:
        """The text in lower case, if the formula is only words or a letter."""
        found = _ONLY_TEXT.fullmatch(self.formula)
        return found[1].strip(" .").casefold() if found and "/" not in found[1] else None


def read(text: str) -> Written:
    """Tidy an answer. Nothing that bears on its value is dropped."""
    text = with_commas(_without_gloss(text.translate(_CHARACTERS)))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _braced_roots(_REPEATING.sub(_as_fraction, text)).strip()
    name, text = split_name(with_connectives(text))
    formula, unit = split_unit(text)
    lettered = re.search(r"\d [A-Za-z]{1,2}(?:\^\d)?\Z", text)
    return Written(formula, unit, name, text if unit and lettered else "")


def _without_gloss(text: str) -> str:
    """Drop a last remark in brackets, unless it holds a unit, a doubt or another value."""
    text = _GLOSS_IN_UNIT.sub(r"\1}\\text{\2", text)
    found = _GLOSS.search(text)
    if found is None:
        return text
    remark = "".join(found.groups("")).strip()
    reason = re.match(r"(?:since|because) (?!.*\b(?:or|maybe|perhaps)\b)", remark)
    harmless = " " in remark and not _ANOTHER_VALUE.search(remark) and not known_unit(remark)
    return text[: found.start()] if reason or harmless or _PRECISION.fullmatch(remark) else text


def _as_fraction(found: re.Match[str]) -> str:
    whole, fixed, period = found.groups()
    repeated = Fraction(int(period), 10 ** len(period) - 1)
    value = (int(whole + fixed or "0") + repeated) / 10 ** len(fixed)
    return rf"\frac{{{value.numerator}}}{{{value.denominator}}}"


def _braced_roots(text: str) -> str:
    while root := _ROOT.search(text):
        depth = 1
        for end in range(root.end(), len(text)):
            depth += {"(": 1, ")": -1}.get(text[end], 0)
            if not depth:
                break
        else:
            return text
        text = rf"{text[: root.start()]}\sqrt{{{text[root.end() : end]}}}{text[end + 1 :]}"
    return text
