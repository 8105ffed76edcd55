"""Finds the one final answer in a response. The right answer plays no part in the choice."""

import re

from magnon_verl.core import answer_text, strip_reasoning
from magnon_verl.envs.alternatives import offers_alternatives
from magnon_verl.envs.maths.units import TEXT, bears_on_value

MAX_CHARS = 600

_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_BRACE = re.compile(r"\\.|[{}]", re.S)
_BETWEEN_BOXES = re.compile(
    r"(?:\(?\w[.)](?= )|[\s$,;/*-]|\\[()\[\],; ]|\\q?quad|\\text\{|\}|[a-z](?:_\d)? ?="
    r"|and|or|maybe|possibly|perhaps|else|also|alternatively)*+",
    re.I,
)
_LABEL = re.compile(
    r"(?<!#)####(?!#)|^[ \t]*+A:|\u7b54\u6848[\u662f\u4e3a:\uff1a]++"
    r"|(?i:(?<![a-z])(?<!check the )(?<!verify the )answer(?: to th\w+ (?:question|problem))?)"
    r"""[*_"}]*+(?: ?[:=]|:? is\b:?| - )|^[#* ]*+(?i:(?:final )?answer)\**+$""",
    re.M,
)
_OPENING = re.compile(r"\A(?:[*_]{1,2}(?=\s))?\s*+(?:```\w*+\n|actually,? )?")
_QUOTED = re.compile(r'"([^"]*+)"[\s,}]*+|([-\d.]++)\s*+[,}]')
_HEADING = re.compile(r"[ *]*+(?:[A-Za-z]{2}|\d+[.)] +[A-Za-z*])")
_VALUE = re.compile(r"\d|\\[a-z]|\$")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<![ap]\.m\.)\s+(?=[A-Z])|\n")
_REASON = re.compile(
    r",? (?:because|since|which) |, as | \((?![^()]*\b(?:or|maybe|possibly|perhaps|could|might)\b)"
    r"(?=[^()]*\b[a-z]{2,} [^()]*\)\.?\Z)"
)
_LONE_VALUE = re.compile(r"\*\*[^*]++\*\*\.?|\\?\$?-?\d[\d,]*+(?:\.\d++)?\$?")
_BOLD_VALUE = re.compile(r"[^*]*+\*\*[^*\d]*+\d[^*]*+\*\*[^*]*\.")
_DISPLAY = re.compile(r"\$\$.+?\$\$|\\\[.+?\\\]", re.S)
_CONCLUSION = re.compile(r"(?:So|Therefore|Thus|Hence)\b.*[.$*]")
_MATH_SPAN = re.compile(r"(?<!\\)\$\$?+([^$]++)\$(?!\d)|\\[(\[](.+?)\\[)\]]|\*\*([^*]++)\*\*")
_NUMBER = re.compile(r"(?<![\w.])-?\$?\d++(?:,\d{3})*+(?:\.\d++|/\d++)?+(?:[\w%]|!(?!\Z))*+")
_NEXT_WORD = re.compile(r" ([A-Za-z]++)")
# After these words a value is denied, bounded or changed.
_QUALIFIER = re.compile(
    r"(?:\b(?:not|never|at least|at most|than|twice|double|triple|half|negative|minus|plus|root"
    r"|square|over|under|above|below|or|except)|n't(?: be)?)(?: of| equal to| be)? \Z"
)
_THIN_GROUP = re.compile(r"(?<=\d)[\u00a0\u2009\u200a\u202f](?=\d{3}(?!\d))")
_LOOKALIKES = str.maketrans({"\u2212": "-", **dict.fromkeys("\u00a0\u2009\u200a\u202f", " ")})
_SIGN_WORD = re.compile(
    rf"(?:(?<![\w-])negative |\Aminus |{TEXT}\{{ ?negative ?\}} ?)(?=\$?\d)", re.I
)
_TEXT_SPAN = re.compile(rf"{TEXT}\{{([^{{}}]*+)\}}")
_PROSE = re.compile(r"(?<![\\{A-Za-z])[A-Za-z]{2,}+[ ,]")


def final_statement(response: str) -> str | None:
    """The last box or, without one, the last thing marked by `####`, `A:` or the word "answer"."""
    if offers_alternatives(response):
        return None
    inside = answer_text(response).strip()
    text = _THIN_GROUP.sub(",", inside).translate(_LOOKALIKES)
    boxed = _last_box(text)
    if boxed is not None:
        return boxed
    marked = _labelled(text)
    # "The answer is correct" after a value takes nothing back.
    if valued := [(end, found) for end, found, sure in marked if sure]:
        return max(valued)[1]
    if marked:
        return max(marked)[1]
    tagged = inside != strip_reasoning(response).strip()
    if tagged or not ("\n" in text or _PROSE.match(text)):
        return text or None
    *before, last = filter(None, map(str.strip, _SENTENCE_END.split(text[-MAX_CHARS:])))
    if _LONE_VALUE.fullmatch(last) and before:
        return None if _LONE_VALUE.fullmatch(before[-1]) else last
    return last if _CONCLUSION.fullmatch(last) or _BOLD_VALUE.fullmatch(last) else None


def with_signs(statement: str) -> str:
    """The statement with "negative 14" as -14."""
    return _SIGN_WORD.sub("-", statement)


def as_sentence(statement: str) -> str:
    r"""A box that starts with words, such as `\text{The area is } 12`, as a plain sentence."""
    if not _TEXT_SPAN.match(statement):
        return statement
    parts = []
    for place, part in enumerate(_TEXT_SPAN.split(statement)):
        part = re.sub(r"\A(?:\\[,;: ]|[ :])+|(?:\\[,;: ]|[ .])+\Z", "", part).replace("\\$", "")
        if place % 2:
            parts.append(part.replace(":", ""))
        elif part and not re.fullmatch(r"\^\{?[23]\}?", part):
            parts.append(f"${part}$")
    return " ".join(parts)


def value_in(statement: str) -> str | None:
    """The value in a sentence, if it names exactly one and the words around it let it stand."""
    spans = list(_MATH_SPAN.finditer(statement))
    outside = _MATH_SPAN.sub(lambda span: " " * len(span[0]), statement)
    values = set()
    for found in (*spans, *_NUMBER.finditer(outside)):
        if _QUALIFIER.search(statement, 0, found.start()):
            return None
        value = ("".join(found.groups("")) or found[0]).strip()
        word = _NEXT_WORD.match(statement, found.end())
        values.add(f"{value} {word[1]}" if word and bears_on_value(word[1]) else value)
    return values.pop() if len(values) == 1 else None


def is_prose(statement: str) -> bool:
    """Whether it starts with words, not with a formula."""
    return bool(re.match(r"(?:I|A|[A-Za-z']{2,}+),? ++[\w$*\\-]", statement)) and not re.match(
        r"(?:sqrt|sin|cos|tan|log|ln|pi)\b|\w+ +- ", statement
    )


def _last_box(text: str) -> str | None:
    """Boxes in a row, as in "1 or 2", are one answer: a list."""
    contents: list[str] = []
    following = None
    for box in reversed(list(_BOX.finditer(text))[-20:]):
        close = _closing(text, box.end())
        if close == box.end():  # an echo of the instructions
            continue
        if close is None:
            if following is None:
                return ""
            break
        if following is not None and close > following:  # a box around others is the answer
            contents = []
        elif following is not None and not _BETWEEN_BOXES.fullmatch(text, close + 1, following):
            break
        contents.insert(0, text[box.end() : close].strip())
        following = box.start()
    return ", ".join(dict.fromkeys(contents)) if contents else None


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text, start, start + 2 * MAX_CHARS):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return brace.start()
    return None


def _labelled(text: str) -> list[tuple[int, str, bool]]:
    found = []
    for label in list(_LABEL.finditer(text))[-20:]:
        if text.endswith("\\text{", 0, label.start()) and not label[0].endswith("="):
            continue
        rest = text[label.end() : label.end() + 2 * MAX_CHARS]
        rest = _OPENING.sub("", rest)
        if '"' in label[0] and (quoted := _QUOTED.match(rest)):  # JSON
            rest = quoted[1] or quoted[2] or ""
        display = _DISPLAY.match(rest)
        statement = (display[0] if display else _SENTENCE_END.split(rest)[0]).strip()
        statement = _REASON.split(statement)[0]
        heading = label[0].endswith("#") and _HEADING.match(rest)
        if statement and not _BOX.search(statement):
            found.append((label.end(), statement, bool(_VALUE.search(statement)) and not heading))
    return found
