"""Turns a response into the Lean texts that it may stand for."""

import re
import textwrap
from dataclasses import dataclass

from magnon_verl.core import answer_text, code_blocks
from magnon_verl.infera.blocks import lemmas_for, proof_block
from magnon_verl.infera.source import DOCSTRING, blank, split_imports, tokens

_LANGUAGES = ("lean4", "lean")
_DECLARING = frozenset({"theorem", "lemma", "def", "abbrev", "instance", "example"})
_BEFORE_DECLARATIONS = frozenset(
    {DOCSTRING, "@[", "namespace", "open", "private", "section", "set_option", "variable"}
)


@dataclass(frozen=True)
class Answer:
    """What to hand to Lean. Every reading faces the same checks, so trying several is safe."""

    readings: tuple[str, ...]
    as_term: str | None = None
    """One more reading, for text that does not parse as tactics."""
    imports: tuple[str, ...] = ()
    """What the answer asks to import. It is never loaded: it might hold the theorem itself."""


def lean_code(response: str, statement: str = "") -> str:
    """The block of Lean with the proof, else the last of any kind, else the text as indented."""
    text = answer_text(response).replace("\r\n", "\n")
    blocks = code_blocks(response, _LANGUAGES)
    # A lone bare fence after some text closes a block that the prompt opened.
    before, fence, after = text.partition("```")
    closes = fence and before.strip() and "```" not in after and after[:1] in ("", "\n")
    if closes and (not blocks or not before.rstrip().endswith((":", "."))):
        return before
    if blocks:
        return (proof_block(blocks, statement) if blocks[1:] else blocks[0]).text
    if others := code_blocks(response):
        return others[-1].text
    inline = re.fullmatch(r"`([^`]++)`", text.strip())
    return inline[1] if inline else text


def read_answer(response: str, header: str, statement: str) -> Answer | None:
    """None if the response holds no code. `header` is without its imports."""
    proof = lean_code(response, statement)
    imports, code = split_imports(proof)
    answer = _read(_without_header(code, header).rstrip(), statement)
    if answer is None:
        return None
    others = [
        _without_header(split_imports(block.text)[1], header)
        for block in code_blocks(response, _LANGUAGES)
        if block.text != proof
    ]
    lemmas = lemmas_for(proof, others, f"{header}\n{statement}") if others else ""
    # The proof may need none of them: another block can be a draft, or quote the library.
    prefixes = dict.fromkeys([lemmas, ""])
    readings = tuple(prefix + reading for prefix in prefixes for reading in answer.readings)
    return Answer(readings, answer.as_term and lemmas + answer.as_term, imports)


def _read(code: str, statement: str) -> Answer | None:
    found = list(tokens(code))
    if not found:
        return None
    signature = statement.removesuffix(" := by")
    opening = found[0].text
    # Lean takes nothing in the first column for a tactic.
    indented = textwrap.indent(code, "  ")
    if opening in (":=", "|", "where"):
        return Answer((f"{signature}\n{indented}",))
    if opening == "by":
        return Answer((f"{signature} :=\n{indented}",))
    if any(token.text in _DECLARING for token in found):
        # It may begin with tactics, after which the model has gone on with the file.
        continues = opening not in _DECLARING and (
            _indent(code) > 0 or opening not in _BEFORE_DECLARATIONS
        )
        return Answer((code, f"{statement}\n{indented}")[: 1 + continues])
    lines = re.sub(r"\A(?:[ \t]*+\n)++", "", code)
    first, _, rest = lines.partition("\n")
    layouts = [textwrap.dedent(lines)]
    # The first line loses its indentation when a response is stripped, or follows `by` at once.
    if _indent(first) < _indent(rest) and textwrap.dedent(rest) != rest:
        layouts.append(f"{first.lstrip()}\n{textwrap.dedent(rest)}")
    readings = tuple(f"{statement}\n{textwrap.indent(layout, '  ')}" for layout in layouts)
    return Answer(readings, f"{signature} :=\n{indented}")


def fenced(code: str) -> str:
    """Lean code as a model would write it, in a fence longer than any inside."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    body = textwrap.dedent(code).lstrip("\n").rstrip()
    return f"{fence}lean4\n{body}\n{fence}"


def _without_header(code: str, header: str) -> str:
    given, end = tokens(code), 0
    for expected in tokens(header):
        token = next(given, None)
        if token is None or token.text != expected.text:
            return code
        end = token.end
    # `open Nat in` and `open Nat List` go on from the header's `open Nat`; they do not repeat it.
    following = next(given, None)
    if following and "\n" not in code[end : following.start]:
        return code
    return blank(code, end)


def _indent(text: str) -> int:
    line = text.lstrip("\n")
    return len(line) - len(line.lstrip(" "))
