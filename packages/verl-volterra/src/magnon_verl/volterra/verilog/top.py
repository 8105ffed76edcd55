"""Finds the top module of a design that comes without its name."""

import re
from dataclasses import dataclass

import pyslang
from pyslang.syntax import SyntaxKind, SyntaxTree

from magnon_verl.core import answer_text
from magnon_verl.volterra.verilog.design import Rejected
from magnon_verl.volterra.verilog.extract import extract
from magnon_verl.volterra.verilog.names import port_names
from magnon_verl.volterra.verilog.tokens import without_comments

_MODULE = re.compile(r"(?<![\w$])module\s++([A-Za-z_][\w$]*+)\s*+(?:[(#;]|import\b)")
_MOST_MODULES = 64


@dataclass(frozen=True)
class TopDesign:
    """A module with all that it uses, and the lines that declare its ports."""

    top: str
    text: str
    header: str

    def is_named_in(self, prompt: str) -> bool:
        """Whether a prompt gives the module's name and those of all its ports."""
        return {self.top, *port_names(self.text, self.top)} <= _words(prompt)


def top_design(answer: str, prompt: str) -> TopDesign:
    """The module with ports that no other uses. Of several, the last that the prompt names.

    Raises `Rejected`.
    """
    designs = {}
    for name in list(_defined(answer_text(answer)))[:_MOST_MODULES]:
        try:
            text = extract(answer, name)
        except Rejected:  # it was prose
            continue
        if port_names(text, name):
            designs[name] = text
    used = {
        inner
        for name, text in designs.items()
        for inner in _defined(without_comments(text))
        if inner != name
    }
    tops = [name for name in designs if name not in used]
    if not tops:
        raise Rejected("no_answer", "its answer has no Verilog module with ports.")
    asked = _words(prompt)
    top = max(reversed(tops), key=asked.__contains__)
    return TopDesign(top, designs[top].strip(), _header(designs[top], top))


def _header(text: str, top: str) -> str:
    tree = SyntaxTree.fromFileInMemory(text, pyslang.SourceManager())
    for diagnostic in tree.diagnostics:
        if diagnostic.isError():
            message = pyslang.DiagnosticEngine(tree.sourceManager).formatMessage(diagnostic)
            raise Rejected("syntax_error", f"its design does not parse: {message}.")
    modules = (m for m in tree.root.members if m.kind == SyntaxKind.ModuleDeclaration)
    module = next(each for each in modules if each.header.name.valueText == top)
    kinds = (SyntaxKind.PortDeclaration, SyntaxKind.ParameterDeclarationStatement)
    declared = [member for member in module.members if member.kind in kinds]
    is_old_style = any(member.kind == SyntaxKind.PortDeclaration for member in declared)
    parts = [module.header, *(declared if is_old_style else ())]
    lines = without_comments("".join(map(str, parts))).split("\n")
    return "\n".join(line.rstrip() for line in lines if line.strip())


def _defined(text: str) -> dict[str, None]:
    return dict.fromkeys(_MODULE.findall(text))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w$]+", text, re.ASCII))
