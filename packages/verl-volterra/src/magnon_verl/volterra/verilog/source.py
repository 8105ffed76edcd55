"""Verilog that is searched by its syntax and edited in place."""

from collections.abc import Iterable
from typing import Any

import pyslang
from pyslang.ast import VisitAction
from pyslang.parsing import Token
from pyslang.syntax import SyntaxKind, SyntaxTree


class Source:
    """Verilog with its syntax tree. Edits keep the rest of the text, directives included.

    Its nodes are freed with it: hold the `Source` for as long as any of them is in use.
    """

    def __init__(self, text: str) -> None:
        self._text = text.encode()
        self._tree = SyntaxTree.fromText(text, pyslang.SourceManager())
        self._edits: list[tuple[int, int, str]] = []

    @property
    def members(self) -> list[Any]:
        """The modules, packages and declarations at the top level."""
        root = self._tree.root
        return list(root.members) if root.kind == SyntaxKind.CompilationUnit else [root]

    def find(self, *kinds: Any) -> list[Any]:
        """The nodes of these kinds, in order."""
        found: list[Any] = []
        self._tree.root.visit(lookup_table=dict.fromkeys(kinds, found.append))
        return found

    def outermost(self, *kinds: Any, within: Any = None) -> list[Any]:
        """The nodes of these kinds that lie in no other such node."""
        found: list[Any] = []

        def take(node: Any) -> Any:
            found.append(node)
            return VisitAction.Skip

        start = self._tree.root if within is None else within
        start.visit(lookup_table=dict.fromkeys(kinds, take))
        return found

    def defined(self) -> list[str]:
        """The modules that it defines."""
        return [node.header.name.valueText for node in self.find(SyntaxKind.ModuleDeclaration)]

    def used(self) -> list[str]:
        """The modules that it instantiates."""
        return [node.type.valueText for node in self.find(SyntaxKind.HierarchyInstantiation)]

    def roots(self) -> list[str]:
        """The modules that it defines and does not instantiate."""
        used = self.used()
        return [name for name in self.defined() if name not in used]

    def spelling(self, node: Any) -> str:
        """A node's text, as it is written."""
        start, end = self.span(node)
        return self._text[start:end].decode()

    def replace(self, node: Any, text: str) -> None:
        """Put text in a node's place."""
        self._edits.append((*self.span(node), text))

    def replace_token(self, token: Any, text: str) -> None:
        """Put text in a token's place."""
        start = self.origin(token)
        self._edits.append((start, start + len(token.rawText.encode()), text))

    def insert_before(self, node: Any, text: str) -> None:
        """Put text in front of a node."""
        self.insert_at(self.span(node)[0], text)

    def insert_at(self, offset: int, text: str) -> None:
        """Put text at an offset that `span` or `origin` gave."""
        self._edits.append((offset, offset, text))

    def origin(self, token: Any) -> int:
        """Where a token is spelt, which may be in the definition of a macro."""
        return int(self._tree.sourceManager.getFullyOriginalLoc(token.location).offset)

    def is_written_out(self, node: Any) -> bool:
        """Whether a node neither begins nor ends in a macro."""
        ends = (node.getFirstToken(), node.getLastToken())
        return not any(self._tree.sourceManager.isMacroLoc(token.location) for token in ends)

    def span(self, node: Any) -> tuple[int, int]:
        """A node's offsets in the text. A macro counts as a whole, where it is used."""
        sources, span = self._tree.sourceManager, node.sourceRange
        start, end = span.start, span.end
        while sources.isMacroLoc(start):
            start = sources.getExpansionRange(start).start
        while sources.isMacroLoc(end):
            end = sources.getExpansionRange(end).end
        return start.offset, end.offset

    @property
    def text(self) -> str:
        """The text after the edits."""
        parts, position = [], 0
        for start, end, new in sorted(self._edits, key=lambda edit: edit[:2]):
            parts += [self._text[position:start], new.encode()]
            position = max(position, end)
        return b"".join([*parts, self._text[position:]]).decode()


def tokens(node: Any) -> list[str]:
    """A node's tokens, as they are spelt."""
    found: list[str] = []
    node.visit(lambda each: found.append(each.rawText) if isinstance(each, Token) else None)
    return found


def nodes(separated: Iterable[Any]) -> list[Any]:
    """A list's items, without the commas."""
    return [node for node in separated if not isinstance(node, Token)]
