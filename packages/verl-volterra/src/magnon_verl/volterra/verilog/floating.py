"""Keeps z through Yosys's reader, which makes it x anywhere but in `assign y = c ? a : 'z`."""

import re
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.verilog.source import Source, tokens

HAS_Z = re.compile(r"'[sS]?[bodhBODH]?\s*[zZ]")

_WIRE = "volterra_floating"
_ALL_Z = re.compile(r"(\d*)'([sS]?[bodhBODH])?[zZ][zZ_]*")
_LITERALS = (SyntaxKind.IntegerVectorExpression, SyntaxKind.UnbasedUnsizedLiteralExpression)
_ASSIGNMENTS = (SyntaxKind.AssignmentExpression, SyntaxKind.NonblockingAssignmentExpression)
_PASSING_ON = (
    SyntaxKind.ParenthesizedExpression,
    SyntaxKind.ConditionalExpression,
    SyntaxKind.ConcatenationExpression,
    SyntaxKind.MultipleConcatenationExpression,
)
_DRIVERS = (
    SyntaxKind.AlwaysBlock,
    SyntaxKind.AlwaysFFBlock,
    SyntaxKind.AlwaysCombBlock,
    SyntaxKind.AlwaysLatchBlock,
    SyntaxKind.ContinuousAssign,
    SyntaxKind.NetDeclaration,
)


def z_from_a_buffer(source: Source) -> None:
    """Each z that is assigned comes from a tri-state buffer that is always off."""
    for module in source.outermost(SyntaxKind.ModuleDeclaration):
        is_needed = False
        for driver in source.outermost(*_DRIVERS, within=module):
            for literal in source.outermost(*_LITERALS, within=driver):
                if width := _width(literal):
                    source.replace(literal, f" {{{width}{{{_WIRE}}}}}")
                    is_needed = True
        if is_needed:
            buffer = f" wire {_WIRE}; bufif1 ({_WIRE}, 1'b0, 1'b0);"
            source.insert_at(source.span(module.header)[1], buffer)


def _width(literal: Any) -> str | None:
    """An expression for the width of a z that is assigned, and that the reader would lose."""
    spelt = _ALL_Z.fullmatch("".join(tokens(literal)))
    if not spelt:
        return None
    path, owner = [], literal.parent
    while owner.kind in _PASSING_ON:
        path += [owner.kind] * (owner.kind != SyntaxKind.ParenthesizedExpression)
        owner = owner.parent
    if owner.kind in _ASSIGNMENTS:
        target = " ".join(tokens(owner.left))
        is_continuous = owner.parent.kind == SyntaxKind.ContinuousAssign
    elif owner.kind == SyntaxKind.EqualsValueClause:
        if owner.parent.parent.kind != SyntaxKind.NetDeclaration:
            return None
        target, is_continuous = owner.parent.name.rawText, True
    else:
        return None
    if is_continuous and path == [SyntaxKind.ConditionalExpression]:
        return None
    size, base = spelt.groups()
    bits = f"$bits({target} )"
    return size or (f"({bits} > 32 ? {bits} : 32)" if base else bits)
