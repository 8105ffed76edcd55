"""Takes an answer apart where the parser would not: at connectives, and after a quantity's name."""

import re
from collections.abc import Sequence

from magnon_verl.envs.maths.units import TEXT, is_word

_GROUP = r"\{(?:[^{}]|\{[^{}]*+\})*+\}"
_ARGUMENTS = r"(?:\((?:[^()]|\([^()]*+\))*+\)|\[(?:[^\[\]]|\[[^\[\]]*+\])*+\])"
_SUBSCRIPT = rf"(?:_(?:{_GROUP}|\w))?"
_LETTER = rf"(?:[A-Za-z]|\\(?:alpha|beta|gamma|theta|lambda|mu|sigma|phi|omega|rho)){_SUBSCRIPT}"
_WORDS = rf"(?:{TEXT}\{{[A-Za-z' -]++\}}|[A-Za-z]{{3,}}+(?: [A-Za-z']++)*+){_SUBSCRIPT}"
_OPERATOR = rf"(?:\\(?:mathbb|operatorname)|{TEXT})\{{[A-Za-z]++\}}|\\Pr|Var|Cov"
_QUANTITY = re.compile(
    rf"(?:{_LETTER}|{_OPERATOR}|[A-Za-z]{{3,}}+)(?:'*+|\^\{{-1\}}) ?{_ARGUMENTS}"
    r"|[A-Za-z]'++|\|[zwuv]\||\|?[A-Z]{2,4}\|?|\\overline\{[A-Z]{2}\}|\[[A-Z]{3,}\]"
    rf"|{_WORDS} ?(?:\\triangle ?)?[A-Z]{{1,4}}|m? ?\\angle ?[A-Z]{{1,3}}|\\Delta ?{_LETTER}"
    rf"|\\(?:sin|cos|tan|det|gcd|max|min|dim) ?(?:{_LETTER}|{_ARGUMENTS})|\\(?:lim|sum|int|prod).*"
)
# The parser reads E[X] as e times x, and f'(x) as f(x).
_MISREAD = re.compile(
    rf"(?<![A-Za-z\\])(?:(?:{_OPERATOR}|E(?=\[)|[EP](?=\([^()]*[A-Z=<>|])) ?{_ARGUMENTS}"
    rf"|[A-Za-z]'++(?:{_ARGUMENTS})?|[fgh]\^\{{-1\}}{_ARGUMENTS}|(?:[A-Za-z]{{4,}}+)(?= ?=)"
    rf"|[A-Za-z]_(?=\{{ ?\\){_GROUP})"
)
_NESTING = re.compile(r"\\begin|\\end|[(\[{]|[)\]}]")
_CONNECTIVE = re.compile(
    rf",? ?(?:{TEXT}\{{[ ,]*+(or|and)[ ,]*+\}}|(?<![A-Za-z\\{{])(or|and) (?![^{{]*\}})) ?"
)
_IMPLIES = re.compile(r"\\(?:implies|iff|therefore|(?:Longr|R|Leftr)ightarrow)(?![A-Za-z])")
_LINES = re.compile(r"\\(?:begin|end)\{(?:aligned|align\*?|gathered|cases|array)\}(?:\{[lcr]+\})?")
_GAP = re.compile(r"\\q?quad|\\\\|\n")
_NEXT_NAME = rf"(?=(?:{_WORDS}|{_LETTER}'*+(?:\([^()=]*\))?) ?=)"
_NEXT_EQUATION = re.compile(rf"(=[^=A-Za-z,]*[\d)]) +{_NEXT_NAME}")
# LaTeX ignores a plain space, so r = \frac{1}{2} d = 5 is a chain. A written space parts two.
_SPACE = r"\\[,;: ]|\\(?:thin|en)space|~"
_CONSTANT = rf"(?:{_SPACE}|{TEXT}\{{[^{{}}]*\}}|\\(?:[dt]?frac|sqrt|pi|circ|%)|[^=A-Za-z,\\~])+?"
_SPACED_EQUATION = re.compile(
    rf"(={_CONSTANT}(?:(?<=[\d}})%])|(?<=\\pi)|(?<=\\circ)))(?: *(?:{_SPACE}))++ *+{_NEXT_NAME}"
)
_UNKNOWNS = ("x", "y", "z", "n")
_SYMBOL = "q_{{{}}}"
_FIRST_SYMBOL = 900

OR, AND = r"\text{ or }", r"\text{ and }"


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """The parts between the separators that stand in no brackets or braces."""
    parts, start, depth, scanned = [], 0, 0, 0
    for found in re.finditer(separator, text):
        for bracket in _NESTING.findall(text, scanned, found.start()):
            depth += 1 if bracket in ("(", "[", "{", "\\begin") else -1
        scanned = found.start()
        if depth <= 0:
            parts.append(text[start : found.start()].strip())
            start = found.end()
    return [*parts, text[start:].strip()]


def with_commas(text: str) -> str:
    """Equations that only space or a line break sets apart, as a list."""
    unwrapped = _LINES.sub("", text)
    if _LINES.match(text.strip()):
        text = unwrapped.replace("&", "")
    text = _SPACED_EQUATION.sub(r"\1\\quad ", text)
    joined = ""
    for part in filter(None, split_outside_brackets(text, _GAP.pattern)):
        ends = "=" in joined and re.search(r"[\w})\]]\Z", joined) and not _ends_in_link(joined)
        begins = "=" in part[1:] and not (_CONNECTIVE.match(part) or _IMPLIES.match(part))
        joined += f", {part}" if ends and begins and part[0] not in "+-,;(" else f" {part}"
    return joined.strip()


def with_connectives(text: str) -> str:
    """One spelling for `or` and one for `and`. Of `A implies B`, the answer is B."""
    text = split_outside_brackets(text, _IMPLIES.pattern)[-1]
    text = re.sub(r"\\(?:lor|vee)(?![a-z])", lambda _: OR, text)
    text = re.sub(r"\\(?:land|wedge)(?![a-z])|\\&", lambda _: AND, text)
    if re.search(r"[=<>]|\\[lgn]e", text):
        text = _CONNECTIVE.sub(lambda found: OR if "or" in found.groups() else AND, text)
    return _NEXT_EQUATION.sub(r"\1, ", text)


def split_name(formula: str) -> tuple[str, str]:
    """Of `height = 13` or `f'(2) = 6`, the quantity's name and the rest.

    A single letter is a name too, but stays in the formula: `y = 2x` may be the equation of a line.
    """
    formula = re.sub(r"\A\\frac\{d ?([a-z])\}\{d ?[a-z]\}(?= ?=)", r"\1'", formula)
    name, *values = split_outside_brackets(formula, r"(?<![<>!])=")
    listed = split_outside_brackets(formula, rf"[,;]|{re.escape(OR)}|{re.escape(AND)}")
    if not values or any("=" in part for part in listed[1:]):
        return "", formula
    if len(values) == 1 and _is_quantity(values[0]) and not re.search("[A-Za-z]", name):
        name, values = values[0], [name]
    if re.fullmatch(_LETTER, name):
        return name, formula
    if not _is_quantity(name):
        return "", formula
    chain = [_SYMBOL.format(_FIRST_SYMBOL), *values] if len(values) > 1 else values
    return name, " = ".join(chain)


def names_agree(one: str, other: str) -> bool:
    """Whether two names can be of one quantity. A missing name agrees with any."""
    if not (one and other) or _spelling(one) == _spelling(other):
        return True
    for name, rest in ((one, other), (other, one)):
        if words := _words(name):
            others = _words(rest)
            if others:
                return words <= others or others <= words
            initial = _spelling(rest).lstrip("\\")[0].lower()
            return rest in _UNKNOWNS or initial in {word[0] for word in words}
        # y is any function, and y' its derivative.
        if name.rstrip("'") == "y" and re.fullmatch(r"[a-z]'*\([^()]+\)", rest):
            return name.count("'") == rest.count("'")
    # Single letters are part of the formulas, and are compared there.
    return bool(re.fullmatch(_LETTER, one) and re.fullmatch(_LETTER, other))


def with_symbols(formulas: Sequence[str]) -> list[str]:
    """The formulas with one new variable for each quantity that the parser would misread."""
    numbers: dict[str, int] = {}

    def symbol(found: re.Match[str]) -> str:
        number = numbers.setdefault(_spelling(found[0]), _FIRST_SYMBOL + 1 + len(numbers))
        return f" {_SYMBOL.format(number)}"

    return [_MISREAD.sub(symbol, formula).strip() for formula in formulas]


def _ends_in_link(text: str) -> bool:
    return bool(
        re.search(r"(?:\b(?:or|and) ?\}?|\\(?:lor|land|vee|wedge|implies|\w+arrow))\Z", text)
    )


def _is_quantity(name: str) -> bool:
    return bool(_words(name) or _QUANTITY.fullmatch(name))


def _words(name: str) -> set[str]:
    """The words of a name such as `total cost`, or nothing if it is a formula."""
    if not re.fullmatch(_WORDS, name) or name.isupper():
        return set()
    words = re.findall("[a-z]+", re.sub(TEXT, "", name).lower())
    if not words or not (name.startswith("\\") or is_word(words[0])):
        return set()
    return {word.removesuffix("s") or word for word in words} - {"the", "of"}


def _spelling(name: str) -> str:
    name = re.sub(rf"{TEXT}|\\(?:mathbb|operatorname|overline)|[{{}} ]|\Am(?= ?\\angle)", "", name)
    name = name.replace("\\Pr", "P").replace("\\mid", "|").replace("\\leq", "\\le")
    name = name.replace("\\geq", "\\ge").replace("[", "(").replace("]", ")").strip("|")
    return "".join(sorted(name)) if re.fullmatch("[A-Z]{2}", name) else name
