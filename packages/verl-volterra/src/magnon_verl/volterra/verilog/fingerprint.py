"""Describes Verilog by features that renaming, comments and layout do not change."""

import re
import zlib
from collections.abc import Iterator, Sequence

from pyslang.parsing import TokenKind

from magnon_verl.volterra.verilog.tokens import lex

_RUN = 9
# With fewer distinct runs than this, unrelated modules share most of them by chance.
_TELLING_RUNS = 40
_DIRECTIONS = ("input", "output", "inout")
_DECLARING = (*_DIRECTIONS, "wire", "reg", "logic", "integer", "int", "genvar", "bit", "typedef")
_OPTIONAL = frozenset({"begin", "end", "wire", "reg", "logic", "var", "assign", "generate"})
_OPTIONAL |= {"endgenerate"}
_SYNONYMS = {"always_ff": "always", "always_latch": "always", "localparam": "parameter", "or": ","}
_BASES = {"b": 2, "o": 8, "d": 10, "h": 16}
_NUMBER = re.compile(r"(?:\d+\s*)?'[sS]?([bodhBODH])\s*([\da-fA-F_]+)(?![\w?])")
_NAME = "\0"
"""Goes before each identifier, to tell it from a keyword."""


def fingerprints(text: str) -> Iterator[frozenset[int]]:
    """A set of features for all modules in a text together, and one for each large module."""
    modules = [_features(tokens) for tokens in _modules(text)]
    if modules:
        yield frozenset[int]().union(*modules)
    if len(modules) > 1:
        yield from (features for features in modules if len(features) > 1)


def _modules(text: str) -> Iterator[list[str]]:
    text = _NUMBER.sub(_as_decimal, text)
    tokens: list[str] | None = None
    for kind, spelling in lex(text):
        if kind == TokenKind.ModuleKeyword:
            tokens = []
        elif kind == TokenKind.EndModuleKeyword and tokens is not None:
            yield tokens
            tokens = None
        elif tokens is not None:
            named = kind in (TokenKind.Identifier, TokenKind.Directive)
            tokens.append(_NAME + spelling if named else _SYNONYMS.get(spelling, spelling))


def _as_decimal(number: re.Match[str]) -> str:
    try:
        return f" {int(number[2].replace('_', ''), _BASES[number[1].lower()])} "
    except ValueError:
        return number[0]


def _features(tokens: list[str]) -> frozenset[int]:
    """The runs of tokens in its logic or, for a small module, one feature for all of it."""
    logic: list[str] = []
    ports: list[str] = []
    for number, statement in enumerate(_statements(tokens)):
        declares = statement[0] in _DECLARING and "=" not in statement
        if number == 0 or declares:
            ports += _port_shapes(statement)
        else:
            logic += [token for token in statement if token not in _OPTIONAL]
    runs = frozenset(_digest(logic[at : at + _RUN]) for at in range(len(logic) - _RUN + 1))
    if len(runs) >= _TELLING_RUNS:
        return runs
    return frozenset({_digest([*logic, *sorted(ports)])})


def _statements(tokens: list[str]) -> Iterator[list[str]]:
    statement: list[str] = []
    for at, token in enumerate(tokens):
        in_label = (token == ":" and tokens[at - 1] in ("begin", "end")) or (
            tokens[at - 1] == ":" and tokens[at - 2] in ("begin", "end")
        )
        if not in_label and (statement or token not in ("begin", "end")):
            statement.append(token)
        if token == ";":
            yield statement
            statement = []
    if statement:
        yield statement


def _port_shapes(statement: list[str]) -> Iterator[str]:
    """The direction and the range of each port that a header or a declaration names."""
    shape, depth = "", 0
    for token in statement:
        depth += token == "["
        if token in _DIRECTIONS:
            shape = token
        elif shape and depth:
            shape += _NAME if token.startswith(_NAME) else token
        elif shape and token.startswith(_NAME):
            yield shape
        depth -= token == "]"


def _digest(tokens: Sequence[str]) -> int:
    """The same for all tokens that differ by a consistent renaming."""
    numbers: dict[str, int] = {}
    spelt = (
        f"#{numbers.setdefault(token, len(numbers))}" if token.startswith(_NAME) else token
        for token in tokens
    )
    data = " ".join(spelt).encode(errors="replace")
    return zlib.crc32(data) << 32 | zlib.crc32(data[::-1])
