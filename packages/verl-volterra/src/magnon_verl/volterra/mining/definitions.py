"""Splits a file into its modules, packages and interfaces, each standing on its own."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Any

from pyslang.parsing import TokenKind
from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.mining.syntax import (
    Parsed,
    Span,
    Unusable,
    errors_in,
    span,
)
from magnon_verl.volterra.verilog.tokens import lex, names_in

_KINDS = {
    SyntaxKind.ModuleDeclaration: "module",
    SyntaxKind.PackageDeclaration: "package",
    SyntaxKind.InterfaceDeclaration: "interface",
    SyntaxKind.UdpDeclaration: "primitive",
}
_SHARED_DECLARATIONS = (
    SyntaxKind.TypedefDeclaration,
    SyntaxKind.ParameterDeclarationStatement,
    SyntaxKind.FunctionDeclaration,
)
_ONLY_FOR_SIMULATION = (
    SyntaxKind.ConcurrentAssertionMember,
    SyntaxKind.ImmediateAssertionMember,
    SyntaxKind.ImmediateAssertStatement,
    SyntaxKind.ImmediateAssumeStatement,
    SyntaxKind.ImmediateCoverStatement,
    SyntaxKind.AssertPropertyStatement,
    SyntaxKind.AssumePropertyStatement,
    SyntaxKind.CoverPropertyStatement,
    SyntaxKind.PropertyDeclaration,
    SyntaxKind.SequenceDeclaration,
    SyntaxKind.CovergroupDeclaration,
    SyntaxKind.ClockingDeclaration,
    SyntaxKind.DefaultDisableDeclaration,
    SyntaxKind.SpecifyBlock,
    SyntaxKind.BindDirective,
    SyntaxKind.FinalBlock,
    SyntaxKind.TimeUnitsDeclaration,
)
PROCESSES = (
    SyntaxKind.AlwaysBlock,
    SyntaxKind.AlwaysCombBlock,
    SyntaxKind.AlwaysFFBlock,
    SyntaxKind.AlwaysLatchBlock,
)
_LISTS = (
    *_KINDS,
    SyntaxKind.GenerateBlock,
    SyntaxKind.GenerateRegion,
    SyntaxKind.SequentialBlockStatement,
    SyntaxKind.FunctionDeclaration,
    SyntaxKind.TaskDeclaration,
)
_REPORTING = re.compile(r"\$(f?display|write|strobe|monitor|info|warning|error|fatal|finish|stop)")
_LICENCE_TEXT = re.compile(r"warrant|permission is hereby|licensed under|redistribution", re.I)
_CREDITS = re.compile(
    r"copyright|licen[cs]e|author|spdx|@\w+\.\w|^language:|(translate|synthesis)[_ ]o(n|ff)\b", re.I
)
_COMMENT_PARAGRAPH = re.compile(r"/\*.*?\*/|(?:^[ \t]*//[^\n]*\n?)+", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Definition:
    """A module, package, interface or primitive, with no directive and no simulation code."""

    name: str
    kind: str
    file: Path
    text: str
    comment: str = ""
    """What the file says above it, without licences and credits."""
    problem: Unusable | None = None

    @cached_property
    def names(self) -> list[str]:
        """Every identifier in it."""
        return names_in(self.text)

    @cached_property
    def uses(self) -> list[str]:
        """The names that stand where a module, a package or an interface could."""
        tokens = lex(self.text)
        followers = (TokenKind.Identifier, TokenKind.Hash, TokenKind.DoubleColon)
        found = []
        for at, (kind, name) in enumerate(tokens[:-3]):
            after = [each for each, _ in tokens[at + 1 : at + 4]]
            modport = after == [TokenKind.Dot, TokenKind.Identifier, TokenKind.Identifier]
            if kind == TokenKind.Identifier and (after[0] in followers or modport):
                found.append(name)
        return list(dict.fromkeys(found))


def split(text: str, file: Path, unknown_macro: str | None) -> Iterator[Definition]:
    """The definitions in a preprocessed file. One with a syntax error carries it as `problem`.

    What the file declares outside them becomes a package that those who use it import.
    """
    parsed = Parsed(text)
    members = list(parsed.tree.root.members)
    errors = errors_in(parsed.tree.diagnostics, parsed.tree.sourceManager)
    imports = [parsed.spelling(m) for m in members if m.kind == SyntaxKind.PackageImportDeclaration]
    shared = [member for member in members if member.kind in _SHARED_DECLARATIONS]
    body = "\n".join([*imports, *map(parsed.spelling, shared)])
    package = f"declarations_{sha256(body.encode()).hexdigest()[:6]}"
    shared_names = set(names_in(body)) if shared else set()
    if shared:
        yield Definition(package, "package", file, tidy(f"package {package};\n{body}\nendpackage"))
    previous_end = 0
    for member in members:
        start, end = span(member)
        if member.kind in _KINDS:
            header = getattr(member, "header", member)
            edits = list(_without_simulation_code(parsed, member))
            if member.kind == SyntaxKind.ModuleDeclaration:
                edits += _line_breaks(parsed, member)
            own = list(imports)
            if shared_names & set(names_in(parsed.spelling(member))):
                own.append(f"import {package}::*;")
            if own and member.kind != SyntaxKind.UdpDeclaration:
                # A header may import only if a list of parameters or of ports follows.
                place = span(header.name if header.parameters or header.ports else header)[1]
                edits.append(((place, place), f" {' '.join(own)}"))
            problem = None
            for error, message in errors:
                if start <= error.location.offset <= end:
                    problem = problem or Unusable("syntax error", _at(parsed, error, message))
            if unknown_macro and (problem or len(members) == 1):
                problem = Unusable("a macro is not defined", unknown_macro)
            yield Definition(
                name=header.name.valueText,
                kind=_KINDS[member.kind],
                file=file,
                text=tidy(parsed.edited(edits, (start, end))),
                comment=_description(parsed.between(previous_end, start)),
                problem=problem,
            )
        previous_end = end


def removal(node: Any) -> tuple[Span, str]:
    """The edit that takes a statement or a member out, and leaves valid syntax."""
    return span(node), "" if node.parent.kind in _LISTS else "begin end"


def tidy(text: str) -> str:
    """Without tabs, trailing spaces and runs of empty lines."""
    lines = (line.expandtabs(8).rstrip() for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _without_simulation_code(parsed: Parsed, definition: Any) -> Iterator[tuple[Span, str]]:
    gone = parsed.find(*_ONLY_FOR_SIMULATION, within=definition, nested=False)
    for statement in parsed.find(SyntaxKind.ExpressionStatement, within=definition):
        if _REPORTING.match(statement.expr.getFirstToken().rawText):
            gone.append(statement)
    removed = [span(node) for node in gone]
    for process in parsed.find(SyntaxKind.InitialBlock, *PROCESSES, within=definition):
        statements = map(span, parsed.find(SyntaxKind.ExpressionStatement, within=process))
        if all(any(a <= start < b for a, b in removed) for start, _ in statements):
            gone.append(process)
    yield from map(removal, gone)
    for attribute in parsed.find(SyntaxKind.AttributeInstance, within=definition):
        yield span(attribute), ""


def _line_breaks(parsed: Parsed, module: Any) -> Iterator[tuple[Span, str]]:
    """A site is whole lines, so a body that shares a line with its header or its end is spread."""
    parts = [module.header, *module.members, module.endmodule]
    crowded = [
        (before, after)
        for before, after in pairwise(parts)
        if parsed.lines_of(before)[1] == parsed.lines_of(after)[0]
    ]
    if crowded and (crowded[0][0] is parts[0] or crowded[-1][1] is parts[-1]):
        for before, after in crowded:
            yield (span(before)[1], span(after)[0]), "\n" if after is parts[-1] else "\n  "


def _description(between: str) -> str:
    kept = []
    # The rest of the first line closes what came before: `endmodule // adder`.
    for paragraph in _COMMENT_PARAGRAPH.findall(re.sub(r"\A[ \t]+//.*", "", between)):
        if not _LICENCE_TEXT.search(paragraph):
            lines = (re.sub(r"^[ \t]*[/*#=!-]*|[ \t#*/=-]*$", "", s) for s in paragraph.split("\n"))
            said = [line for line in lines if line.strip() and not _CREDITS.search(line.strip())]
            kept += textwrap.dedent("\n".join(said)).split("\n") if said else []
    return "\n".join("// " + re.sub(r"(?<=\S)\s+", " ", line.expandtabs()) for line in kept)


def _at(parsed: Parsed, error: Any, message: str) -> str:
    number = parsed.tree.sourceManager.getLineNumber(error.location)
    return f"{message}, in: {parsed.lines[number - 1].strip()}"
