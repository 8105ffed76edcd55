"""The places in a module that a task can be about, by size."""

import re
from dataclasses import dataclass
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.mining.definitions import PROCESSES
from magnon_verl.volterra.mining.module import Module
from magnon_verl.volterra.mining.syntax import Lines, ancestors, span
from magnon_verl.volterra.verilog.hole import Hole
from magnon_verl.volterra.verilog.tokens import names_in

ASSIGNMENT, STATEMENT, BLOCK, BODY = LEVELS = (1, 2, 3, 4)
MOST_LINES = {ASSIGNMENT: 4, STATEMENT: 12, BLOCK: 60, BODY: 300}

ASSIGNMENTS = (SyntaxKind.AssignmentExpression, SyntaxKind.NonblockingAssignmentExpression)
STATEMENTS = (SyntaxKind.ExpressionStatement, SyntaxKind.ContinuousAssign)
_COMPOUND = (
    *PROCESSES,
    SyntaxKind.ConditionalStatement,
    SyntaxKind.CaseStatement,
    SyntaxKind.ForLoopStatement,
    SyntaxKind.HierarchyInstantiation,
    SyntaxKind.PrimitiveInstantiation,
    SyntaxKind.LoopGenerate,
    SyntaxKind.IfGenerate,
)
_INTERFACE = (SyntaxKind.PortDeclaration, SyntaxKind.ParameterDeclarationStatement)
_NOTHING_MORE = re.compile(r"\s*(//.*|/\*.*\*/\s*)?")


@dataclass(frozen=True)
class Site:
    """Whole lines of a module. `node` is what a fault may be planted in."""

    level: int
    hole: Hole
    node: Any
    lead: str = ""
    """For an assignment: its first line up to the right side, such as `assign y =`."""

    @property
    def lines(self) -> Lines:
        """The first and the last."""
        return self.hole.first, self.hole.last


def sites(module: Module, level: int) -> list[Site]:
    """The sites of one level that are not in dead generate branches, in order."""
    if level == ASSIGNMENT:
        found = _assignments(module)
    else:
        found = _body(module) if level == BODY else _compounds(module, level)
    return [
        site
        for site in found
        if site.hole.first not in module.dead_lines
        and site.hole.last - site.hole.first < MOST_LINES[level]
    ]


def _assignments(module: Module) -> list[Site]:
    parsed, found = module.parsed, []
    candidates = [
        (node.parent, node.right)
        for node in parsed.find(*ASSIGNMENTS)
        if node.parent.kind in STATEMENTS
    ]
    for net in parsed.find(SyntaxKind.NetDeclaration):
        candidates += [
            (net, d.initializer.expr) for d in list(net.declarators)[-1:] if d.initializer
        ]
    for statement, right in sorted(candidates, key=lambda pair: span(pair[1])):
        lines = parsed.lines_of(statement)
        start, end = parsed.extent(lines)
        lead = parsed.between(start, span(right)[0]).strip()
        ends_the_line = re.fullmatch(
            rf"\s*;{_NOTHING_MORE.pattern}", parsed.between(span(right)[1], end)
        )
        reads_a_signal = module.widths.keys() & set(names_in(parsed.spelling(right)))
        initial = any(node.kind == SyntaxKind.InitialBlock for node in ancestors(statement))
        plain_lead = lead.endswith("=") and not re.search(r"\n|;|/[/*]|\*/", lead)
        if ends_the_line and reads_a_signal and plain_lead and not initial:
            found.append(Site(ASSIGNMENT, _hole(module, lines), right, " ".join(lead.split())))
    return found


def _compounds(module: Module, level: int) -> list[Site]:
    parsed = module.parsed
    found: dict[Lines, Site] = {}
    for node in parsed.find(*_COMPOUND):
        first, last = lines = parsed.lines_of(node)
        start, end = parsed.extent(lines)
        alone = not parsed.between(start, span(node)[0]).strip() and _NOTHING_MORE.fullmatch(
            parsed.between(span(node)[1], end)
        )
        size = STATEMENT if last - first < MOST_LINES[STATEMENT] else BLOCK
        if alone and size == level:
            found.setdefault(lines, Site(level, _hole(module, lines), node))
    return list(found.values())


def _body(module: Module) -> list[Site]:
    """All that follows the header and, in the older style, the declarations of the ports."""
    parsed, members = module.parsed, list(module.node.members)
    interface = [module.node.header]
    ports = [member for member in members if member.kind == SyntaxKind.PortDeclaration]
    for member in members:
        if member.kind in _INTERFACE and (ports or not module.node.header.parameters):
            keyword = member.getFirstToken().rawText
            interface += [] if keyword == "localparam" else [member]
    first = parsed.lines_of(interface[-1])[1] + 1
    last = parsed.lines_of(module.node.endmodule)[0] - 1
    logic = [member for member in members if member.kind not in _INTERFACE]
    if first > last or not logic or parsed.lines_of(logic[-1])[0] < first:
        return []
    return [Site(BODY, _hole(module, (first, last)), module.node)]


def _hole(module: Module, lines: Lines) -> Hole:
    return Hole(module.name, module.text, *lines)
