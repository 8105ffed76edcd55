"""Verilog without directives, as a syntax tree whose nodes know their lines."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

import pyslang
from pyslang.ast import VisitAction
from pyslang.parsing import Token
from pyslang.syntax import SyntaxTree

Span = tuple[int, int]
"""Offsets into the UTF-8 of a text."""
Lines = tuple[int, int]
"""The first and the last line, counted from 1."""


class Unusable(Exception):
    """A file or a module gives no task. `cause` is short, and the same for all such cases."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(f"{cause}: {' '.join(detail.split())[:240]}" if detail else cause)
        self.cause = cause


class Parsed:
    """A text and its tree. Nodes are freed with it, so hold it while they are in use."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.split("\n")
        self._bytes = text.encode()
        self._starts = [0, *accumulate(len(line) + 1 for line in self._bytes.split(b"\n"))]
        self.tree = SyntaxTree.fromFileInMemory(text, pyslang.SourceManager())

    def find(self, *kinds: Any, within: Any = None, nested: bool = True) -> list[Any]:
        """The nodes of these kinds in order; without `nested`, only the outermost."""
        found: list[Any] = []

        def take(node: Any) -> Any:
            found.append(node)
            return VisitAction.Advance if nested else VisitAction.Skip

        start = self.tree.root if within is None else within
        start.visit(lookup_table=dict.fromkeys(kinds, take))
        return found

    def spelling(self, node: Any) -> str:
        """A node's text."""
        return self.between(*span(node))

    def between(self, start: int, end: int | None = None) -> str:
        """The text between two offsets."""
        return self._bytes[start:end].decode(errors="replace")

    def lines_of(self, node: Any) -> Lines:
        """The lines that a node lies on."""
        start, end = span(node)
        return bisect_right(self._starts, start), bisect_right(self._starts, max(end - 1, start))

    def extent(self, lines: Lines) -> Span:
        """The offsets of whole lines, without the last line's end."""
        return self._starts[lines[0] - 1], self._starts[lines[1]] - 1

    def edited(self, edits: Iterable[tuple[Span, str]], within: Span | None = None) -> str:
        """The text, or a part of it, with new text in the place of each span."""
        position, stop = within or (0, len(self._bytes))
        parts = []
        for (start, end), new in sorted(edits):
            if start >= position:
                parts += [self.between(position, start), new]
                position = end
        return "".join([*parts, self.between(position, stop)])


def span(node: Any) -> Span:
    """Where a node or a token lies."""
    where = node.range if isinstance(node, Token) else node.sourceRange
    return where.start.offset, where.end.offset


def ancestors(node: Any) -> Iterator[Any]:
    """The nodes around a node, from the nearest outwards."""
    while (node := node.parent) is not None:
        yield node


def errors_in(diagnostics: Iterable[Any], sources: Any) -> list[tuple[Any, str]]:
    """Each error with its message, without the warnings that only slang takes for errors."""
    engine = pyslang.DiagnosticEngine(sources)
    lenient = (d for d in diagnostics if d.isError())
    return [
        (each, engine.formatMessage(each))
        for each in lenient
        if not engine.getOptionName(each.code)
    ]
