"""Tasks whose answer is a few lines, which take the place of lines of the reference."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from magnon_verl.core import WrongAnswer, answer_text, choose_block, code_blocks
from magnon_verl.volterra.verilog.tokens import without_comments

_LANGUAGES = ("verilog", "systemverilog", "system-verilog", "sv", "v")
_MODULE = re.compile(r"^[ \t]*+(?:end)?module\b", re.MULTILINE)


@dataclass(frozen=True)
class Hole:
    """The lines `first` to `last` of the text that defines `top`, counted from 1."""

    top: str
    reference: str
    first: int
    last: int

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
            chosen = choose_block(blocks, _is_fragment)
            code = chosen.text if chosen else ""
        else:
            code = answer_text(response).strip().strip("`")
        return as_response(self.filled(code)) if _is_fragment(code) else response

    def lazy_answers(self) -> Iterator[WrongAnswer]:
        """For `audit`: the hole with no logic in it."""
        yield WrongAnswer(as_response("begin end"), "an empty block in the hole")
        yield WrongAnswer(as_response(";"), "an empty statement in the hole")


def as_response(code: str) -> str:
    """Code in a fence that nothing in it can close."""
    longest = max(map(len, re.findall(r"`+", code)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}verilog\n{code.rstrip()}\n{fence}"


def _is_fragment(text: str) -> bool:
    code = without_comments(text)
    return bool(re.search(r";|\bend\b", code)) and not _MODULE.search(code)
