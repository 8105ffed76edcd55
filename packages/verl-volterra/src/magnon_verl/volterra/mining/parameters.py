"""Chooses values for a module's parameters, where its defaults are absent or make it trivial."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.mining.syntax import Parsed, span

Values = dict[str, int | str]

_COUNT = re.compile(
    r"^(num|no_|n_|nr)|^No[A-Z]|(^|_)(num|count)$|[a-z](Num|Count)$|^(Num|N_|Nr|NUM)"
)
_SIZE = re.compile(r"width|depth|size|len|entries|stages|^n$|^[ad]?w$", re.IGNORECASE)
_DEPTH = re.compile(r"depth|entries|words", re.IGNORECASE)
_NUMBER = re.compile(r"(?:\d*'[dD]?)?(\d[\d_]*)")
_MOST_DEPTH = 16
_TYPE = "logic [7:0]"


@dataclass(frozen=True)
class Parameter:
    """One that an instance can set."""

    name: str
    default: str | None

    @property
    def number(self) -> int | None:
        """The default, if it is a plain number."""
        found = _NUMBER.fullmatch(self.default or "")
        return int(found[1].replace("_", "")) if found else None


def parameters_of(parsed: Parsed) -> list[Parameter]:
    """The parameters of the one module in a text."""
    module = parsed.tree.root.members[0]
    if module.header.parameters:
        declarations = module.header.parameters.declarations
    else:
        statement = SyntaxKind.ParameterDeclarationStatement
        declarations = [member.parameter for member in module.members if member.kind == statement]
    found, local = [], False
    for declaration in declarations:
        is_type = declaration.kind == SyntaxKind.TypeParameterDeclaration
        if not is_type and declaration.kind != SyntaxKind.ParameterDeclaration:
            continue
        if keyword := declaration.keyword.rawText:
            local = keyword == "localparam"
        kind = SyntaxKind.TypeAssignment if is_type else SyntaxKind.Declarator
        for each in () if local else (d for d in declaration.declarators if d.kind == kind):
            given = each.assignment if is_type else each.initializer
            default = parsed.spelling(given).lstrip("= \n") if given else None
            found.append(Parameter(each.name.valueText, default))
    return found


def with_default_types(text: str) -> str:
    """A module whose type parameters all have a default, since no tool can set one from outside."""
    parsed = Parsed(text)
    bare = [each for each in parsed.find(SyntaxKind.TypeAssignment) if not each.assignment]
    return parsed.edited((span(each), f"{parsed.spelling(each)} = {_TYPE}") for each in bare)


def candidates(parameters: list[Parameter]) -> Iterator[Values]:
    """Sets of overrides to try, the best first.

    A count of 0 or 1 and a size of 0 are placeholders that leave most logic dead, and a deep
    memory makes proofs slow without making the code any different.
    """
    seen: list[Values] = []
    for size, shrink, placeholders in (
        (4, True, True),
        (2, True, True),
        (8, True, True),
        (4, True, False),
        (4, False, False),
        (1, False, False),
        (32, False, True),
    ):
        values: Values = {}
        for parameter in parameters:
            name, number = parameter.name, parameter.number
            empty = (number == 0 and _SIZE.search(name)) or (
                number in (0, 1) and _COUNT.search(name)
            )
            if parameter.default is None or (placeholders and empty):
                values[name] = size
            elif shrink and number and number > 2 * _MOST_DEPTH and _DEPTH.search(name):
                values[name] = _MOST_DEPTH
        if values not in seen:
            seen.append(values)
            yield values
