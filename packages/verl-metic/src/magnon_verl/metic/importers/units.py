"""A preprocessed C file, cut into declarations so that one function can be taken out of it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tree_sitter_c
from tree_sitter import Language, Node, Parser

_LINE_MARK = re.compile(r'# (\d+) "((?:[^"\\]|\\.)*)"([ \d]*)')
_INCLUDE = re.compile(r'#include\w* [<"](.*)[>"]')
_TAGGED = ("struct_specifier", "union_specifier", "enum_specifier")
_NAMES = ("identifier", "type_identifier")
_LINKAGE = re.compile(r"static|extern|_*inline_*|__attribute__\s*\(\(\s*\w*inline\w*\s*\)\)")
_INLINED = "static inline __attribute__((always_inline))"


@dataclass(frozen=True, eq=False)
class Declaration:
    """One declaration or function at the top level."""

    file: Path
    line: int
    text: str
    declares: frozenset[str]
    mentions: frozenset[str]
    function: str | None
    """Its name, if it is a function's definition. Its text then has no `static` or `inline`."""
    is_variable: bool
    """Whether it declares data that is not `const`."""


class Unit:
    """What gcc's preprocessor makes of a file, with its line marks and `#include` lines.

    Args:
        preprocessed: The output of `gcc -E -dI`.
        system: The folder of the standard headers, which are included again and not copied.
    """

    def __init__(self, preprocessed: str, system: Path) -> None:
        self.includes: list[str] = []
        lines, places = self._own_lines(preprocessed, system)
        root = _parser().parse("\n".join(lines).encode()).root_node
        self.declarations = [
            _declaration(node, *places[node.start_point.row]) for node in root.named_children
        ]
        self.unparsed = [
            declaration
            for declaration, node in zip(self.declarations, root.named_children, strict=True)
            if node.has_error and not declaration.function
        ]
        self._declaring: dict[str, list[Declaration]] = {}
        for declaration in self.declarations:
            for name in declaration.declares:
                self._declaring.setdefault(name, []).append(declaration)

    def source_of(self, function: Declaration) -> str:
        """A file with the function and all that it needs. What it calls is marked to be inlined."""
        called = self._needed_by([function])
        variables = {name for found in called if found.is_variable for name in found.declares}
        # Whether a variable is only a table depends on everything else that names it.
        sharing = [found for found in self.declarations if found.mentions & variables]
        needed = self._needed_by([function, *sharing])
        helpers = {found.function for found in called - {function} if found.function}
        parts = []
        for found in filter(needed.__contains__, self.declarations):
            if found.function:
                parts.append(f"{_INLINED} " * (found.function in helpers) + found.text)
            elif not any(other.function for n in found.declares for other in self._declaring[n]):
                parts.append(found.text)
            else:  # a prototype, which must agree with the definition's new linkage
                prototype = re.sub(rf"\b(?:{_LINKAGE.pattern})\s+", "", found.text)
                parts.append("static " * bool(found.declares & helpers) + prototype)
        includes = "\n".join(f"#include <{name}>" for name in dict.fromkeys(self.includes))
        return "\n\n".join([includes, *parts]).lstrip() + "\n"

    def _needed_by(self, starts: Sequence[Declaration]) -> set[Declaration]:
        needed, waiting = set(starts), list(starts)
        while waiting:
            for name in waiting.pop().mentions:
                new = set(self._declaring.get(name, ())) - needed
                needed |= new
                waiting += new
        return needed

    def _own_lines(self, text: str, system: Path) -> tuple[list[str], list[tuple[Path, int]]]:
        """The lines that come from the user's files, and where each of them stood."""
        lines, places = [], []
        file, number, own = Path(), 0, False
        included = None
        for line in text.split("\n"):
            if mark := _LINE_MARK.fullmatch(line):
                file, number = _marked_file(mark[2]), int(mark[1])
                was_own, own = own, file.is_absolute() and not file.is_relative_to(system)
                if was_own and not own and included and "1" in mark[3]:
                    self.includes.append(included)
                continue
            if include := _INCLUDE.match(line):
                included = include[1]
            elif own and line.strip() and not line.startswith("#"):
                lines.append(line.rstrip())
                places.append((file, number))
            number += 1
        return lines, places


def _marked_file(quoted: str) -> Path:
    return Path(os.path.normpath(re.sub(r"\\(.)", r"\1", quoted)))


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_c.language()))


def _declaration(node: Node, file: Path, line: int) -> Declaration:
    declarators = node.children_by_field_name("declarator")
    own = [name for name in map(_declared_by, declarators) if name]
    is_function = node.type == "function_definition"
    text = _text(node)
    if is_function:
        text = _without_linkage(node)
    elif node.type in _TAGGED:  # the grammar leaves its semicolon outside
        text += ";"
    is_data = node.type == "declaration" and not all(map(_is_function, declarators))
    return Declaration(
        file,
        line,
        text,
        declares=frozenset([*own, *(() if is_function else _tags_and_enumerators(node))]),
        mentions=frozenset(_text(part) for part in _walk(node) if part.type in _NAMES),
        function=own[0] if is_function and own else None,
        is_variable=is_data and not _is_constant(node),
    )


def _without_linkage(function: Node) -> str:
    text, start = function.text or b"", function.start_byte
    for part in reversed(function.children):
        if _LINKAGE.fullmatch(_text(part)):
            text = text[: part.start_byte - start] + text[part.end_byte - start :].lstrip()
    return text.decode()


def _layers(declarator: Node | None) -> Iterator[Node]:
    """From the outside in, as `*p[4]`, `p[4]`, `p`."""
    while declarator is not None:
        yield declarator
        inner = declarator.child_by_field_name("declarator")
        wraps = declarator.type in ("parenthesized_declarator", "attributed_declarator")
        declarator = declarator.named_child(0) if wraps else inner


def _declared_by(declarator: Node) -> str:
    *_, innermost = _layers(declarator)
    # The grammar takes names such as `size_t` and `bool` for built-in types.
    return _text(innermost) if innermost.type in (*_NAMES, "primitive_type") else ""


def _is_function(declarator: Node) -> bool:
    return [layer.type for layer in _layers(declarator)][-2:-1] == ["function_declarator"]


def _is_constant(declaration: Node) -> bool:
    """Whether it is plainly `const`. With a pointer, that could be said of what it points to."""
    declarators = declaration.children_by_field_name("declarator")
    layers = [layer.type for declarator in declarators for layer in _layers(declarator)]
    return "const" in map(_text, declaration.children) and "pointer_declarator" not in layers


def _tags_and_enumerators(node: Node) -> Iterator[str]:
    for part in _walk(node):
        defines = part.type in _TAGGED and part.child_by_field_name("body")
        name = part.child_by_field_name("name")
        if name and (defines or part.type == "enumerator"):
            yield _text(name)


def _walk(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += node.named_children


def _text(node: Node) -> str:
    return (node.text or b"").decode()
