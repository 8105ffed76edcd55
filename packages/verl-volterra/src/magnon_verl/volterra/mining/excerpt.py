"""Cuts a module down to the lines that matter to one site."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, takewhile
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.mining.module import Module
from magnon_verl.volterra.mining.sites import ASSIGNMENT, Site
from magnon_verl.volterra.mining.syntax import Parsed, ancestors
from magnon_verl.volterra.verilog.tokens import names_in

GAP = "// ..."

_DECLARATIONS = (
    SyntaxKind.Declarator,
    SyntaxKind.TypeAssignment,
    SyntaxKind.TypedefDeclaration,
    SyntaxKind.FunctionDeclaration,
    SyntaxKind.GenvarDeclaration,
)
_BRANCHES = (
    SyntaxKind.ConditionalStatement,
    SyntaxKind.ElseClause,
    SyntaxKind.CaseStatement,
    SyntaxKind.StandardCaseItem,
    SyntaxKind.DefaultCaseItem,
    SyntaxKind.ForLoopStatement,
    SyntaxKind.LoopGenerate,
    SyntaxKind.IfGenerate,
    SyntaxKind.AlwaysBlock,
    SyntaxKind.AlwaysCombBlock,
    SyntaxKind.AlwaysFFBlock,
    SyntaxKind.AlwaysLatchBlock,
    SyntaxKind.FunctionDeclaration,
)
_NEIGHBOURS = 3


def excerpt(module: Module, site: Site, in_its_place: str, most_chars: int) -> str:
    """The module with other text at the site, whole if that fits in `most_chars`.

    Otherwise it has what an answer cannot do without, whatever its length: the declarations of
    the names at the site, and the branches that lead there. The room that is left goes to the
    nearest lines, the module's description, and the other lines that use the site's names.
    """
    lines = module.parsed.lines
    first, last = site.lines
    names = names_in(f"{site.hole.text}\n{in_its_place}")
    shown = {n: _squeezed(line) for n, line in enumerate(lines, 1) if not first <= n <= last}
    description = module.comment.split("\n") if module.comment else []
    kept = {*_declaring(module.parsed, names), *_leading_to(module.parsed, site.node)} & set(shown)
    room = most_chars - sum(len(shown[n]) for n in kept)
    about: list[str] = []

    def add(numbers: Iterable[int], share: float = 1.0) -> None:
        nonlocal room
        floor = room * (1 - share)
        for number in numbers:
            if number not in kept and shown.get(number):
                if room - len(shown[number]) < floor:
                    return
                kept.add(number)
                room -= len(shown[number])

    nearest = sorted(shown, key=lambda n: first - n if n < first else n - last + 0.5)
    code = [n for n in nearest if shown[n]]
    add(code[: 2 * _NEIGHBOURS], 0.7)
    for line in description:
        if len(line) > room or sum(map(len, about)) > most_chars / 3:
            break
        about.append(line)
        room -= len(line)
    signals = [name for name in names if name in module.widths]
    uses = re.compile(rf"(?<![\w$])(?:{'|'.join(map(re.escape, signals))})(?![\w$])")
    add((n for n in code if signals and uses.search(shown[n])), 0.6)
    add(code)
    shown[first] = in_its_place
    return "\n".join([*about, _joined(shown, kept | {first}, indented=site.level != ASSIGNMENT)])


def supplied(module: Module, code: str, *, brief: bool) -> str:
    """What the library declares of the names in some code: submodules' ports, packages' items.

    Unless it is to be `brief`, it also has the items that those items use, such as their widths.
    """
    names = names_in(code)
    parts: list[str] = []
    for needed in reversed(module.needs):
        parsed = Parsed(needed.text)
        definition = parsed.tree.root.members[0]
        if needed.kind == "package":
            while True:
                lines = [parsed.lines[n - 1] for n in sorted(set(_declaring(parsed, names)))]
                more = [name for name in names_in("\n".join(lines)) if name not in names]
                if brief or not more:
                    break
                names += more
            if lines or needed.name in names:
                parts.append("\n".join([f"package {needed.name};", *lines, "endpackage"]))
        elif needed.kind == "module" and needed.name in names:
            interface = (SyntaxKind.PortDeclaration, SyntaxKind.ParameterDeclarationStatement)
            old_style = [m for m in definition.members if m.kind in interface]
            declared = old_style if parsed.find(SyntaxKind.NonAnsiPortList) else []
            header = map(parsed.spelling, [definition.header, *declared])
            parts.append("\n".join([*header, GAP, "endmodule"]))
        elif needed.name in names:
            parts.append(needed.text)
    every = (line for part in reversed(parts) for line in part.split("\n"))
    return "\n".join(filter(None, (line if line == GAP else _squeezed(line) for line in every)))


def _declaring(parsed: Parsed, names: Sequence[str]) -> Iterator[int]:
    """The lines that declare these names."""
    for node in parsed.find(*_DECLARATIONS):
        if set(_declared_by(parsed, node)).isdisjoint(names):
            continue
        first, last = parsed.lines_of(node)
        if node.kind == SyntaxKind.Declarator:
            # The type of `input [7:0] a,\n b` stands on the line of `a`.
            yield parsed.lines_of(node.parent)[0]
        yield from range(first, last + 1)
        above = (n for n in count(first - 1, -1))
        yield from takewhile(lambda n: n > 0 and parsed.lines[n - 1].lstrip()[:3] == "///", above)


def _declared_by(parsed: Parsed, node: Any) -> list[str]:
    if node.kind == SyntaxKind.FunctionDeclaration:
        return [parsed.spelling(node.prototype.name)]
    if node.kind == SyntaxKind.GenvarDeclaration:
        return names_in(parsed.spelling(node))
    return [node.name.valueText]


def _leading_to(parsed: Parsed, node: Any) -> Iterator[int]:
    """The lines that open each process, loop and branch around a node."""
    for outer in ancestors(node):
        if outer.kind in _BRANCHES:
            first = parsed.lines_of(outer)[0]
            closing = getattr(outer, "closeParen", None)
            yield from range(first, (parsed.lines_of(closing)[0] if closing else first) + 1)


def _joined(lines: dict[int, str], kept: set[int], *, indented: bool) -> str:
    """The kept lines, with a mark wherever code is left out between them."""
    parts: list[str] = []
    skipped = False
    for number in sorted(lines):
        if number in kept:
            parts += [GAP] * (skipped and bool(parts)) + [lines[number]]
            skipped = False
        elif lines[number]:
            skipped = True
        elif indented and parts and parts[-1] and not skipped:
            parts.append("")
    if not indented:
        return "\n".join(line.lstrip() for part in parts for line in part.split("\n"))
    return textwrap.dedent("\n".join(parts + [GAP] * skipped))


def _squeezed(line: str) -> str:
    """Without the spaces that align columns. A line of decoration is empty."""
    if not re.search(r"[\w;(){}]|^\s*(/\*+|\*+/)$", line):
        return ""
    return re.sub(r"(?<=\S) {2,}", " ", line)
