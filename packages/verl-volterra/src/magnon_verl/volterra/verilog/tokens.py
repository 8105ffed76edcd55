"""The tokens of Verilog that need not parse."""

import re
from typing import Any

import pyslang
from pyslang.parsing import TokenKind

_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+")|//[^\n]*+|/\*.*?(?:\*/|\Z)', re.DOTALL)


def lex(text: str) -> list[tuple[Any, str]]:
    """The kind and the spelling of each token. The text need not parse."""
    sources, memory = pyslang.SourceManager(), pyslang.BumpAllocator()
    diagnostics = pyslang.Diagnostics()
    lexer = pyslang.parsing.Lexer(sources.assignText(text), memory, diagnostics, sources)
    found = []
    while (token := lexer.lex()).kind != TokenKind.EndOfFile:
        found.append((token.kind, token.rawText))
    return found


def names_in(text: str) -> list[str]:
    """The identifiers in some code, in order, each once."""
    tokens = lex(text)
    # The lexer takes the digits of `8'hff` for a name.
    before = [None, *(kind for kind, _ in tokens)]
    return list(
        dict.fromkeys(
            spelling
            for (kind, spelling), previous in zip(tokens, before, strict=False)
            if kind == TokenKind.Identifier and previous != TokenKind.IntegerBase
        )
    )


def without_comments(text: str) -> str:
    """The code, with a space in the place of each comment."""
    return _COMMENT.sub(lambda found: found[1] or " ", text)


def comments_in(text: str) -> str:
    """The comments alone, one after another."""
    return "\n".join(found[0] for found in _COMMENT.finditer(text) if not found[1])
