"""Finds a design in what a model wrote. This only selects text; the gate judges it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from magnon_verl.core import CodeBlock, answer_text, choose_block, code_blocks, is_sketch
from magnon_verl.volterra.verilog.design import Rejected

_NAME = r"[A-Za-z_][\w$]*+"
_NOT_CODE = re.compile(r'//[^\n]*+|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*+"?', re.DOTALL)
_OPENING = re.compile(
    rf"(?<![\w$`])(module|macromodule|package|interface|primitive)\s++"
    rf"(?:(?:automatic|static)\s++)?({_NAME})\s*+(?=[(;#`]|import\b)"
)
_CLOSING = {
    kind: re.compile(rf"(?<![\w$])end{kind.removeprefix('macro')}\b(?:[ \t]*+:[ \t]*+{_NAME})?")
    for kind in ("module", "macromodule", "package", "interface", "primitive")
}
# A name in the place of a module, interface or package: `adder u`, `adder #(`, `pkg::`, `bus.m b`.
_USE = re.compile(rf"(?<![\w$.])({_NAME})(?=\s*+(?:#|::|\(|\\|`|\.{_NAME}\s++{_NAME})|\s++{_NAME})")
_DIRECTIVE_LINE = re.compile(
    r"^[ \t]*+`(?:define|undef|ifn?def|elsif|else|endif)\b(?:\\\n|[^\n])*+", re.MULTILINE
)
# An answer in several files includes one in another; here they are one text already.
_INCLUDE_LINE = re.compile(r"^[ \t]*+`include\b[^\n]*+", re.MULTILINE)
_DECLARATION = re.compile(rf"\s*+(?:(?:typedef|localparam|parameter|function)\b|import {_NAME}::)")
_MODULE_ITEM = re.compile(r"\b(?:always\w*|assign|initial)\b|\.\w++\s*+\(|\.\.\.")
# What a module needs in order to do anything: an assignment, a procedure or an instance.
_BEHAVIOUR = re.compile(r"=|\(|`|\b(?:always|initial|supply[01]|tri[01])")
_EMPTY_PORTS = re.compile(r"\(\s*+\)")
_CONDITIONAL = re.compile(r"`ifn?def\b")


@dataclass(frozen=True)
class _Piece(CodeBlock):
    """A module, package, interface or primitive or, without a name, the text between two."""

    name: str | None
    block: int
    place: int = 0
    """Pieces with the same name, block and place are one version of a definition."""
    declares: bool = False
    """Without a name: it holds declarations, not only directives."""


def extract(response: str, top: str, given: Collection[str] = ()) -> str:
    """The last definition of `top` outside the reasoning, with all that it uses.

    Drafts, prose, usage snippets and the model's own testbench are left out, and so are
    definitions of the names in `given`, which the task supplies. Raises `Rejected`.
    """
    pieces = [
        piece
        for number, block in enumerate(code_blocks(response))
        for piece in _split(block.text, number, fenced=True, closed=block.closed)
    ]
    if not any(piece.name == top for piece in pieces):
        pieces = list(_split(answer_text(response), 0, fenced=False)) or pieces
    named = [piece for piece in pieces if piece.name]
    latest = _latest(named)
    if top not in latest:
        if latest:
            found = ", ".join(f"`{name[:60]}`" for name in list(latest)[:5])
            raise Rejected("wrong_module", f"Define a module named `{top}`; found {found}.")
        raise Rejected("no_answer", f"Give the whole module `{top}` in a Verilog code block.")
    pieces = [
        piece
        for piece in pieces
        if piece.name is None
        or ((piece.block, piece.place) == latest[piece.name] and piece.name not in given)
    ]
    pieces = _used(pieces, top)
    # A block of its own before the design is a header; after it, an explanation.
    own = {piece.block for piece in pieces if piece.name}
    others, last = {piece.block for piece in named} - own, max(own, default=0)
    return "\n".join(
        piece.text
        for piece in pieces
        if piece.block <= last and not (piece.declares and piece.block in others)
    )


def _latest(named: list[_Piece]) -> dict[str, tuple[int, int]]:
    """For each name, the block and the place of the version that counts."""
    versions: dict[str, list[_Piece]] = {}
    for piece in named:
        versions.setdefault(str(piece.name), []).append(piece)
    chosen = {name: choose_block(found, bool, _is_outline) for name, found in versions.items()}
    return {name: (piece.block, piece.place) for name, piece in chosen.items() if piece}


def _is_outline(definition: str) -> bool:
    """Whether it is shown in part, as an explanation shows it: with an ellipsis, or ports alone."""
    code = _blanked(definition)
    opening = _OPENING.match(code)
    if not opening or not _CLOSING[opening[1]].search(code):
        return True
    hollow = opening[1] == "module" and not _BEHAVIOUR.search(code.partition(";")[2])
    # A comment in the place of the ports.
    ports = _EMPTY_PORTS.match(code, opening.end())
    unported = ports is not None and ports[0] != definition[ports.start() : ports.end()]
    return hollow or unported or "..." in code or is_sketch(definition)


def _used(pieces: list[_Piece], top: str) -> list[_Piece]:
    uses: dict[str | None, set[str]] = {}
    for piece in pieces:
        uses.setdefault(piece.name, set()).update(_USE.findall(_blanked(piece.text)))
    needed: set[str | None] = set()
    waiting: list[str | None] = [top, None]
    while waiting:
        if (name := waiting.pop()) not in needed:
            needed.add(name)
            waiting += uses.get(name, ())
    return [piece for piece in pieces if piece.name in needed]


def _split(text: str, block: int, *, fenced: bool, closed: bool = True) -> Iterator[_Piece]:
    code = _blanked(text)
    # Under `ifdef, two definitions of one name are alternatives, not a draft and its revision.
    alternatives = bool(_CONDITIONAL.search(code))
    position = 0
    while opening := _OPENING.search(code, position):
        closing = _CLOSING[opening[1]].search(code, opening.end())
        end = closing.end() if closing else len(text)
        if not fenced:
            # Prose can look like an opening: "the module counter (8 bits) follows".
            for later in _OPENING.finditer(code, opening.end(), end):
                opening = later
        yield from _between(text[position : opening.start()], block, fenced)
        place = 0 if alternatives else end
        yield _Piece("", text[opening.start() : end], closed, opening[2], block, place)
        position = end
    yield from _between(text[position:], block, fenced)


def _between(text: str, block: int, fenced: bool) -> Iterator[_Piece]:
    text = _INCLUDE_LINE.sub("", text)
    code = _blanked(text)
    bare = _DIRECTIVE_LINE.sub("", re.sub(r"`(?:timescale|default_nettype).*", "", code))
    if fenced and _DECLARATION.match(bare) and not _MODULE_ITEM.search(bare):
        yield _Piece("", text, True, None, block, declares=True)
    else:
        for line in _DIRECTIVE_LINE.finditer(code):
            yield _Piece("", text[line.start() : line.end()], True, None, block)


def _blanked(text: str) -> str:
    """The text with spaces in place of comments and strings."""
    return _NOT_CODE.sub(lambda found: " " * len(found[0]), text)
