"""The slips that engineers make in RTL, as edits to a site."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from random import Random
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.mining.module import Module
from magnon_verl.volterra.mining.sites import ASSIGNMENTS, Site
from magnon_verl.volterra.mining.syntax import Span, ancestors, span
from magnon_verl.volterra.verilog.tokens import names_in

_CONFUSED = {
    SyntaxKind.AddExpression: ("-",),
    SyntaxKind.SubtractExpression: ("+",),
    SyntaxKind.BinaryAndExpression: ("|",),
    SyntaxKind.BinaryOrExpression: ("&",),
    SyntaxKind.BinaryXorExpression: ("|", "&"),
    SyntaxKind.LogicalAndExpression: ("||",),
    SyntaxKind.LogicalOrExpression: ("&&",),
    SyntaxKind.EqualityExpression: ("!=",),
    SyntaxKind.InequalityExpression: ("==",),
    SyntaxKind.LessThanExpression: ("<=",),
    SyntaxKind.LessThanEqualExpression: ("<",),
    SyntaxKind.GreaterThanExpression: (">=",),
    SyntaxKind.GreaterThanEqualExpression: (">",),
    SyntaxKind.LogicalShiftLeftExpression: (">>",),
    SyntaxKind.LogicalShiftRightExpression: ("<<",),
    SyntaxKind.ArithmeticShiftRightExpression: (">>",),
    SyntaxKind.UnaryBitwiseAndExpression: ("|",),
    SyntaxKind.UnaryBitwiseOrExpression: ("&",),
}
_INVERSIONS = (SyntaxKind.UnaryBitwiseNotExpression, SyntaxKind.UnaryLogicalNotExpression)
_TERMS = (
    SyntaxKind.LogicalAndExpression,
    SyntaxKind.LogicalOrExpression,
    SyntaxKind.BinaryAndExpression,
    SyntaxKind.BinaryOrExpression,
)
_NAMES = (SyntaxKind.IdentifierName, SyntaxKind.IdentifierSelectName)
_LITERALS = (SyntaxKind.IntegerLiteralExpression, SyntaxKind.IntegerVectorExpression)
# An edit in these changes the interface, a width or a clock, and few such designs compile.
_LEFT_ALONE = (
    SyntaxKind.ModuleHeader,
    SyntaxKind.PortDeclaration,
    SyntaxKind.ParameterDeclarationStatement,
    SyntaxKind.ParameterValueAssignment,
    SyntaxKind.TypedefDeclaration,
    SyntaxKind.VariableDimension,
    SyntaxKind.SimpleRangeSelect,
    SyntaxKind.AscendingRangeSelect,
    SyntaxKind.EventControlWithExpression,
    SyntaxKind.InitialBlock,
    SyntaxKind.DataDeclaration,
    SyntaxKind.DelayControl,
)
_HEADED = (SyntaxKind.ForLoopStatement, SyntaxKind.LoopGenerate, SyntaxKind.IfGenerate)


@dataclass(frozen=True)
class Fault:
    """One edit. It keeps the number of lines, so that a hole's lines stay the same."""

    family: str
    where: Span
    text: str


def faults(module: Module, site: Site, rng: Random) -> list[Fault]:
    """The faults that fit a site, shuffled, with the families taking turns."""
    by_family: dict[str, list[Fault]] = defaultdict(list)
    kinds = (*_CONFUSED, *_INVERSIONS, *_NAMES, *_LITERALS, SyntaxKind.ConditionalExpression)
    for node in module.parsed.find(*kinds, SyntaxKind.ExpressionStatement, within=site.node):
        if module.parsed.lines_of(node)[0] not in module.dead_lines and _is_logic(node):
            for fault in _faults_at(module, node):
                if module.parsed.between(*fault.where).count("\n") == fault.text.count("\n"):
                    by_family[fault.family].append(fault)
    families = [rng.sample(found, len(found)) for found in by_family.values()]
    rng.shuffle(families)
    return [fault for turn in zip_longest(*families) for fault in turn if fault]


def _faults_at(module: Module, node: Any) -> Iterator[Fault]:
    kind, spelling = node.kind, module.parsed.spelling
    for operator in _CONFUSED.get(kind, ()):
        yield Fault("wrong_operator", span(node.operatorToken), operator)
    if kind in _TERMS:
        yield Fault("missing_term", span(node), spelling(node.left))
    elif kind in _INVERSIONS:
        yield Fault("wrong_polarity", span(node.operatorToken), "")
    elif kind == SyntaxKind.ConditionalExpression:
        between = module.parsed.between(span(node.left)[1], span(node.right)[0])
        swapped = spelling(node.right) + between + spelling(node.left)
        yield Fault("swapped_branches", (span(node.left)[0], span(node.right)[1]), swapped)
    elif kind == SyntaxKind.ExpressionStatement and node.expr.kind in ASSIGNMENTS:
        if node.parent.kind == SyntaxKind.SequentialBlockStatement:
            yield Fault("missing_assignment", span(node), "")
    elif kind in _NAMES and node.identifier.valueText in module.widths:
        yield from _faults_of_a_signal(module, node)
    elif kind == SyntaxKind.IntegerLiteralExpression:
        yield Fault("wrong_constant", span(node), str(int(node.literal.value) ^ 1))
    elif kind == SyntaxKind.IntegerVectorExpression and spelling(node)[-1] in "01":
        flipped = spelling(node)[:-1] + str(int(spelling(node)[-1]) ^ 1)
        yield Fault("wrong_constant", span(node), flipped)


def _faults_of_a_signal(module: Module, node: Any) -> Iterator[Fault]:
    name = node.identifier.valueText
    if node.parent.kind == SyntaxKind.ScopedName:
        return
    is_an_index = any(outer.kind == SyntaxKind.ElementSelect for outer in ancestors(node))
    if module.widths[name] == 1 and node.parent.kind not in _INVERSIONS and not is_an_index:
        logical = node.parent.kind in (*_TERMS[:2], SyntaxKind.ConditionalPattern)
        start = span(node)[0]
        yield Fault("wrong_polarity", (start, start), "!" if logical else "~")
    assigned = [
        target
        for outer in ancestors(node)
        if outer.kind in ASSIGNMENTS
        for target in names_in(module.parsed.spelling(outer.left))
    ]
    likeness = {
        other: SequenceMatcher(None, name, other).ratio()
        for other, width in module.widths.items()
        if width == module.widths[name] and other != name and other not in assigned
    }
    # As after copying a line: `rx_valid` for `tx_valid`, or `count_d` for `count_q`.
    closest = max(likeness, key=likeness.__getitem__, default=None)
    if closest and (likeness[closest] >= 0.5 or len(name) == len(closest) == 1):
        yield Fault("wrong_signal", span(node.identifier), closest)


def _is_logic(node: Any) -> bool:
    """Whether a node is a value that the hardware computes, and not a target or a bound."""
    inner = node
    for outer in ancestors(node):
        if outer.kind in _LEFT_ALONE:
            return False
        if outer.kind in ASSIGNMENTS and span(inner) == span(outer.left):
            return False
        if outer.kind == SyntaxKind.MultipleConcatenationExpression and span(inner) == span(
            outer.expression
        ):
            return False
        if outer.kind in _HEADED and span(inner)[1] <= span(outer.closeParen)[0]:
            return False
        inner = outer
    return True
