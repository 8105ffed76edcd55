"""Versions of a design with one slip each. Whether a slip matters is found out elsewhere."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from random import Random
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.core import code_blocks
from magnon_verl.volterra.verify.subject import Subject, outside_modules
from magnon_verl.volterra.verilog import gate, mutate
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.source import Source, nodes

Edit = tuple[tuple[int, int], str]
"""A span of the text, and what takes its place."""

_TERMS = (
    SyntaxKind.LogicalAndExpression,
    SyntaxKind.LogicalOrExpression,
    SyntaxKind.BinaryAndExpression,
    SyntaxKind.BinaryOrExpression,
    SyntaxKind.BinaryXorExpression,
    SyntaxKind.AddExpression,
    SyntaxKind.SubtractExpression,
)
_COMPARISONS = (
    SyntaxKind.EqualityExpression,
    SyntaxKind.InequalityExpression,
    SyntaxKind.LessThanExpression,
    SyntaxKind.LessThanEqualExpression,
    SyntaxKind.GreaterThanExpression,
    SyntaxKind.GreaterThanEqualExpression,
)
_ASSIGNMENTS = (SyntaxKind.AssignmentExpression, SyntaxKind.NonblockingAssignmentExpression)


def mutants(subject: Subject, rng: Random) -> Iterator[Design]:
    """Distinct versions that pass the gate, lazily, in random order."""
    reference = subject.reference
    changed = (code_blocks(each.response)[0].text for each in mutate.mutants(reference, rng))
    slips = _slips(reference, Random(rng.random()))
    seen = {tuple(reference.text.split())}
    fixed = _fixed_parts(reference.text)
    for pair in zip_longest(changed, slips):
        for text in filter(None, pair):
            words = tuple(text.split())
            if words not in seen and _fixed_parts(text) == fixed:
                seen.add(words)
                yield replace(reference, text=text)


def events(text: str) -> list[str]:
    """The edges that a design's blocks wait for."""
    source = Source(text)
    waits = map(source.spelling, source.find(SyntaxKind.SignalEventExpression))
    return [" ".join(event.split()) for event in waits if "edge" in event]


def _fixed_parts(text: str) -> list[str]:
    """What variants share, and the steps of loops: a slip in one seldom lets a simulation end."""
    source = Source(text)
    loops = source.find(SyntaxKind.ForLoopStatement)
    steps = [source.spelling(step) for loop in loops for step in nodes(loop.steps)]
    return [*outside_modules(source), *steps]


def _slips(design: Design, rng: Random) -> Iterator[str]:
    """Slips that few inputs show, with the kinds taking turns."""
    source, text = Source(design.text), design.text.encode()
    kinds = (
        *(_lost_terms, _stuck_conditions, _wrong_labels, _synchronous_resets),
        *(_stuck_bits, _bounds_off_by_one, _special_cases),
    )
    edits = [list(kind(source, rng)) for kind in kinds]
    for turn in zip_longest(*(rng.sample(each, len(each)) for each in edits)):
        for (start, end), new in filter(None, turn):
            with suppress(Rejected):
                edited = (text[:start] + new.encode() + text[end:]).decode()
                checked = gate.check(edited, design.top, library=design.library)
                if checked.ports == design.ports:
                    yield checked.text


def _logic(source: Source, *kinds: Any) -> Iterator[Any]:
    """The nodes of these kinds that the hardware computes, and that size nothing."""
    sizing = (SyntaxKind.VariableDimension, SyntaxKind.ModuleHeader, SyntaxKind.SimpleRangeSelect)
    for node in source.find(*kinds):
        outer = node.parent
        while outer is not None and outer.kind not in sizing:
            outer = outer.parent
        if outer is None:
            yield node


def _lost_terms(source: Source, rng: Random) -> Iterator[Edit]:
    for node in _logic(source, *_TERMS):
        for kept in (node.left, node.right):
            yield source.span(node), source.spelling(kept)


def _stuck_conditions(source: Source, rng: Random) -> Iterator[Edit]:
    for node in _logic(source, SyntaxKind.ConditionalPredicate):
        # A constant would leave `always @*` with nothing to wait for.
        for stuck in ("|| 1'b1", "&& 1'b0"):
            yield source.span(node), f"(({source.spelling(node)}) {stuck})"


def _wrong_labels(source: Source, rng: Random) -> Iterator[Edit]:
    """One named constant for another, as in a move to the wrong state."""
    declared = source.find(SyntaxKind.ParameterDeclaration, SyntaxKind.EnumType)
    lists = [
        each.members if each.kind == SyntaxKind.EnumType else each.declarators for each in declared
    ]
    families = [[each.name.valueText for each in nodes(listed)] for listed in lists]
    lone = [family[0] for family in families if len(family) == 1]
    relatives = {name: family for family in (*families, lone) for name in family}
    for node in _logic(source, SyntaxKind.IdentifierName):
        name = node.identifier.valueText
        if others := [other for other in relatives.get(name, ()) if other != name]:
            yield source.span(node), rng.choice(others)


def _synchronous_resets(source: Source, rng: Random) -> Iterator[Edit]:
    for node in source.find(SyntaxKind.BinaryEventExpression):
        if source.spelling(node).count("edge") == 2:
            for kept in (node.left, node.right):
                yield source.span(node), source.spelling(kept)


def _stuck_bits(source: Source, rng: Random) -> Iterator[Edit]:
    """A bit of a value that is stuck at 0 or at 1."""
    for node in _logic(source, *_ASSIGNMENTS):
        if node.parent.kind != SyntaxKind.ForLoopStatement:
            value, bit = source.spelling(node.right), 1 << rng.choice((0, 0, 1, 2, 3, 7))
            yield source.span(node.right), f"({value}) {rng.choice(('| ', '& ~'))}{bit}"


def _bounds_off_by_one(source: Source, rng: Random) -> Iterator[Edit]:
    for node in _logic(source, *_COMPARISONS):
        for sign in "+-":
            yield source.span(node.right), f"(({source.spelling(node.right)}) {sign} 1'b1)"


def _special_cases(source: Source, rng: Random) -> Iterator[Edit]:
    """A value that is wrong only while the lowest bits of one of its operands match a pattern."""
    for node in _logic(source, *_ASSIGNMENTS):
        names = (SyntaxKind.IdentifierName, SyntaxKind.IdentifierSelectName)
        operands = [source.spelling(each) for each in source.outermost(*names, within=node.right)]
        if operands and node.parent.kind != SyntaxKind.ForLoopStatement:
            for pattern in rng.sample(range(8), 3):
                trigger = f"({rng.choice(operands)} & 7) == {pattern}"
                yield source.span(node.right), f"({source.spelling(node.right)}) ^ ({trigger})"
