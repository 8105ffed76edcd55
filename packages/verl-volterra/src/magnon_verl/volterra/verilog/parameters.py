"""Sets the parameters of a top module in its text, so that every tool sees the same values."""

from collections.abc import Iterator, Mapping
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.verilog.source import Source, nodes

_DECLARATIONS = (SyntaxKind.ParameterDeclaration, SyntaxKind.TypeParameterDeclaration)


def with_defaults(text: str, top: str, values: Mapping[str, int | str]) -> str:
    """The text with these defaults for the parameters of `top`. Other names are passed over."""
    source = Source(text)
    for declarator in _declarators(source, top):
        name = declarator.name.valueText
        if name not in values:
            continue
        value = _literal(values[name])
        is_type = declarator.kind == SyntaxKind.TypeAssignment
        default = declarator.assignment if is_type else declarator.initializer
        if default:
            source.replace(default, f"= {value}")
        else:
            source.insert_at(source.span(declarator)[1], f" = {value}")
    return source.text


def parameter_names(text: str, top: str) -> set[str]:
    """The parameters that a user of `top` can set."""
    source = Source(text)
    return {declarator.name.valueText for declarator in _declarators(source, top)}


def _declarators(source: Source, top: str) -> Iterator[Any]:
    for module in source.find(SyntaxKind.ModuleDeclaration):
        if module.header.name.valueText != top:
            continue
        if module.header.parameters:
            declarations = nodes(module.header.parameters.declarations)
        else:
            kind = SyntaxKind.ParameterDeclarationStatement
            declarations = [member.parameter for member in module.members if member.kind == kind]
        # In a list, a declaration with no keyword takes that of the one before it.
        keyword = "parameter"
        for declaration in declarations:
            keyword = declaration.keyword.rawText or keyword
            if declaration.kind in _DECLARATIONS and keyword == "parameter":
                yield from nodes(declaration.declarators)


def _literal(value: int | str) -> str:
    if isinstance(value, str):
        return " ".join(value.splitlines())
    if abs(value) < 2**31:
        return str(int(value))
    # A plain number has 32 bits.
    return f"{'-' * (value < 0)}{value.bit_length() + 1}'sd{abs(value)}"
