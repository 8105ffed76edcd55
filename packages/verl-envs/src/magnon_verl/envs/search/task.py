"""The task of `envs.search`, and how an answer to it is compared."""

import re
import unicodedata

from pydantic import Field, field_validator

from magnon_verl.core import Task, Verdict, XMLParser
from magnon_verl.envs.alternatives import offers_alternatives

ANSWER = XMLParser(["answer"])

# The marks inside and around a number or a name such as C++ are part of it.
_TOKEN = re.compile(
    r"(?:(?<!\w)[-<>](?=\d))?(?:(?<![\d/])\d\d?/\d\d?(?![\w/])|\w++(?:(?<=\d)\.\d++)*+[+#]*+)"
)
_MINUS = re.compile(
    r"(?<![\w-])(?:[-\u2010-\u2014\u2212]|(?:minus|negative) )[$\u00a3\u20ac]?(?=\.?\d)"
    r"|\A[-\u2212] (?=\d)"
)
# Table readers take this `.0` off, since spreadsheets add it.
_WHOLE = re.compile(r"(-?\d+)\.0")
_LEADING_POINT = re.compile(r"(?<![\w.])\.(?=\d)")
# Unicode's normal form would run these into the digits before them.
_AFTER_DIGITS = re.compile(
    r"(?<=\d)(?=[\u00b2\u00b3\u00b9\u00bc-\u00be\u2070-\u2079\u2150-\u215e])"
)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))|['\u2019]|(?<=\b[a-z])\.(?=[a-z]\b)")
_WRAPPING = re.compile(r"\\(?:boxed|text\w*)(?=\{)|\A(?i:(?:the )?(?:final )?answer(?: is\b|:))")
_HYPHEN = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")
# Unicode does not take the stroke off these letters.
_LETTERS = str.maketrans(
    {"\u00f8": "o", "\u0142": "l", "\u0111": "d", "\u00e6": "ae", "&": " and ", "_": " "}
    | {"\u2044": "/"}
)
_ARTICLES = ("a", "an", "the")


class SearchTask(Task):
    """The answers that count, and the documents to search if the task brings its own."""

    answer: tuple[str, ...] = Field(min_length=1)
    """The answers that count."""
    documents: tuple[str, ...] = ()
    """What to search, in place of the corpus or the server."""

    @field_validator("answer", mode="before")
    @classmethod
    def _as_list(cls, answer: object) -> object:
        if isinstance(answer, dict):  # as in Search-R1's files
            answer = answer.get("target")
        answers = answer if isinstance(answer, list | tuple) else [answer]
        texts = (str(one) if type(one) in (int, float) else one for one in answers)
        return tuple(text for text in texts if not isinstance(text, str) or text.strip())


def exact_match(task: SearchTask, response: str) -> Verdict:
    """Judge the last `<answer>` outside the reasoning."""
    if not (given := ANSWER.parse(response).answer):
        return Verdict.fail("no_answer", "Put the answer inside <answer></answer>.")
    if offers_alternatives(response):
        return Verdict.fail("no_answer", "Give one answer.")
    if any(_spellings(given) & _spellings(answer) for answer in task.answer):
        return Verdict.passed()
    return Verdict.fail("mismatch", "That is not the answer. Give it in as few words as you can.")


def _spellings(text: str) -> set[tuple[str, ...]]:
    text = _WRAPPING.sub(" ", text)
    return {tuple(_normalised(form)) for form in (text, _HYPHEN.sub("", text))}


def _normalised(text: str) -> list[str]:
    letters = (
        unicodedata.normalize("NFKD", _AFTER_DIGITS.sub(" ", text)).casefold().translate(_LETTERS)
    )
    letters = re.sub("[\u0300-\u036f]", "", letters)
    letters = _LEADING_POINT.sub("0.", _MINUS.sub("-", letters.strip()))
    words = _TOKEN.findall(_THOUSANDS.sub("", letters))
    if not letters.isascii():  # vowel signs and tone marks are no word characters, but matter
        words += [mark for mark in letters if unicodedata.category(mark).startswith("M")]
    if len(words) > 1 and words[0] in _ARTICLES:
        del words[0]
    if len(words) == 1 and (whole := _WHOLE.fullmatch(words[0])):
        return [whole[1]]
    return words or [letters.strip()]
