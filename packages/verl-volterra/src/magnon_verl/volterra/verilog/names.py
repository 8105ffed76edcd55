"""The names that a right answer has to use, read from a task's own text."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyslang
from pyslang.syntax import SyntaxKind, SyntaxTree

from magnon_verl.volterra.verilog.hole import Hole
from magnon_verl.volterra.verilog.tokens import names_in


def port_names(text: str, top: str) -> list[str]:
    """The ports of the module `top` in some Verilog."""
    tree = SyntaxTree.fromFileInMemory(text, pyslang.SourceManager())
    names: list[str] = []

    def take(node: Any) -> None:
        names.append(node.name.valueText)

    kinds = (SyntaxKind.Declarator, SyntaxKind.PortReference)
    for member in getattr(tree.root, "members", ()):
        is_module = member.kind == SyntaxKind.ModuleDeclaration
        if is_module and member.header.name.valueText == top and member.header.ports:
            member.header.ports.visit(lookup_table=dict.fromkeys(kinds, take))
    return names


def names_from_outside(hole: Hole, library: str) -> list[str]:
    """The names in a hole that the code around it, or the library, has too."""
    outside = set(names_in(f"{hole.filled('')}\n{library}"))
    return [name for name in names_in(hole.text) if name in outside]


def signals_of_the_dut(tests: str) -> Iterator[str]:
    """Each NAME that cocotb tests reach as `dut.NAME`, unless they ask whether it is there."""
    with suppress(SyntaxError, ValueError):
        nodes = list(ast.walk(ast.parse(tests)))
        optional = {
            ast.unparse(node.args[1]).strip("'")
            for node in nodes
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "hasattr" and node.args[1:]
        }
        for node in nodes:
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("dut", "self.dut"):
                own = node.attr.startswith("_") or node.attr == "log"
                yield from () if own or node.attr in optional else (node.attr,)
