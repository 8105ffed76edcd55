"""Tasks whose answer is a few lines, which take the place of lines of the reference."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from magnon_verl.core import WrongAnswer, answer_text, choose_block, code_blocks
from magnon_verl.volterra.verilog.tokens import without_comments

_LANGUAGES = ("verilog", "systemverilog", "system-verilog", "sv", "v")
_DEFINITION = re.compile(r"^[ \t]*+(?:end)?(?:module|package)\b", re.MULTILINE)
_INLINE = re.compile(r"`([^`\n]*;)[ \t]*+`")
_SENTENCE = re.compile(r"^[A-Z][a-z']*+,? [a-z][^\n]*[.:!][ \t\r]*$", re.MULTILINE)


@dataclass(frozen=True)
class Hole:
    """The lines `first` to `last` of the text that defines `top`, counted from 1."""

    top: str
    reference: str
    first: int
    last: int
    lead: str = ""
    """How the hole begins, if the prompt shows that: `else if (load) q <=`."""

    @property
    def text(self) -> str:
        """What the reference has there."""
        return "\n".join(self.reference.split("\n")[self.first - 1 : self.last])

    def filled(self, code: str) -> str:
        """The whole design, with this code in the hole."""
        lines = self.reference.split("\n")
        return "\n".join([*lines[: self.first - 1], code, *lines[self.last :]])

    def completed(self, response: str) -> str:
        """A response that holds the whole design, from one that holds only the hole's lines.

        A response that has no such lines is returned as it is, since it may hold the whole module.
        """
        blocks = code_blocks(response, _LANGUAGES)
        if blocks:
            chosen = choose_block(blocks, lambda text: _is_fragment(text) or self._is_whole(text))
            code = chosen.text if chosen else ""
        else:
            code = _unfenced(answer_text(response))
        return as_response(self.filled(self._begun(code))) if _is_fragment(code) else response

    def lazy_answers(self) -> Iterator[WrongAnswer]:
        """For `audit`: the hole with no logic in it."""
        yield WrongAnswer(as_response("begin end"), "an empty block in the hole")
        yield WrongAnswer(as_response(";"), "an empty statement in the hole")

    def _is_whole(self, text: str) -> bool:
        opening = rf"\bmodule\s++{re.escape(self.top)}(?![\w$])"
        return bool(re.search(opening, without_comments(text)))

    def _begun(self, code: str) -> str:
        """The code, after those first words of the lead that it leaves out."""
        given = "".join(without_comments(code).split())
        words = self.lead.split()
        for skipped in range(len(words) - 1):
            if given.startswith("".join(words[skipped:])):
                return " ".join([*words[:skipped], code])
        return code


def as_response(code: str) -> str:
    """Code in a fence that nothing in it can close."""
    longest = max(map(len, re.findall(r"`+", code)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}verilog\n{code.rstrip()}\n{fence}"


def _unfenced(text: str) -> str:
    """The code in a response with no code block: in backticks, or between its sentences."""
    if _DEFINITION.search(text):
        return text
    inline: list[str] = _INLINE.findall(text)
    return inline[-1] if inline else _SENTENCE.sub("", text).strip().strip("`")


def _is_fragment(text: str) -> bool:
    code = without_comments(text)
    return bool(re.search(r";|\bend\b", code)) and not _DEFINITION.search(code)
