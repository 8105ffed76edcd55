"""A module made ready to be judged: with its parameters, and a library of what it needs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyslang
from pydantic import JsonValue
from pyslang import Diags
from pyslang.ast import (
    ArgumentDirection,
    Compilation,
    CompilationFlags,
    CompilationOptions,
    SymbolKind,
)
from pyslang.syntax import SyntaxKind, SyntaxTree

from magnon_verl.volterra.mining.definitions import Definition, removal, tidy
from magnon_verl.volterra.mining.parameters import (
    Values,
    candidates,
    parameters_of,
    with_default_types,
)
from magnon_verl.volterra.mining.syntax import Parsed, Unusable, errors_in
from magnon_verl.volterra.verilog.gate import AS_LENIENT_AS_SIMULATORS
from magnon_verl.volterra.verilog.tokens import without_comments

_FLAGS = AS_LENIENT_AS_SIMULATORS ^ CompilationFlags.DisableInstanceCaching
_SCOPES = (SymbolKind.GenerateBlock, SymbolKind.GenerateBlockArray, SymbolKind.InstanceArray)


@dataclass(frozen=True)
class Module:
    """What every task made from one module shares."""

    name: str
    text: str
    comment: str
    needs: Sequence[Definition]
    library: str
    parameters: Values
    widths: dict[str, int] = field(repr=False)
    """Of each signal, under these parameters."""
    outputs: tuple[str, ...] = field(repr=False)
    dead_lines: frozenset[int] = field(repr=False)
    """Those in generate branches that these parameters do not take."""
    bits: int
    """In all its signals and those of its submodules. The cost of judging grows with it."""

    @cached_property
    def parsed(self) -> Parsed:
        """Its syntax tree."""
        return Parsed(self.text)

    @property
    def node(self) -> Any:
        """Its declaration in `parsed`."""
        return self.parsed.tree.root.members[0]

    @property
    def task(self) -> dict[str, JsonValue]:
        """The payload of `volterra.equiv` for the whole module."""
        optional: dict[str, Any] = {"library": self.library, "parameters": self.parameters}
        given = {key: value for key, value in optional.items() if value}
        return {"top": self.name, "reference": self.text, **given, "require_proof": True}


def configurations(
    definition: Definition, needs: Sequence[Definition], fixed: Values | None = None
) -> Iterator[Module]:
    """The module under each set of parameters with which it elaborates, the best first.

    `fixed` holds values that the user or a Makefile gave. Raises `Unusable` if there is no set.
    """
    if definition.problem:
        raise definition.problem
    for needed in needs:
        if needed.problem:
            raise Unusable("needs a definition that is broken", f"{needed.name}: {needed.problem}")
    definition = replace(definition, text=with_default_types(definition.text))
    parsed = Parsed(definition.text)
    _require_ports(parsed)
    own = parameters_of(parsed)
    fixed = {name: value for name, value in (fixed or {}).items() if name in {p.name for p in own}}
    known = {definition.name, *(needed.name for needed in needs)}
    whole_library = "\n".join(needed.text for needed in needs)
    text = _pruned(definition.text, known)
    library = "\n".join(_bare(_pruned(needed.text, known)) for needed in needs)
    problems: list[Unusable | None] = []
    for chosen in candidates([parameter for parameter in own if parameter.name not in fixed]):
        values = chosen | fixed
        try:
            # Before pruning, so that a missing submodule or a failed check of parameters shows.
            _elaborate(definition.name, definition.text, whole_library, values)
            widths, outputs, dead, bits = _elaborate(definition.name, text, library, values)
        except Unusable as problem:
            problems.append(problem)
        else:
            problems.append(None)
            described = definition.name, text, definition.comment
            yield Module(*described, needs, library, values, widths, outputs, dead, bits)
    if all(problems):
        raise problems[0] or AssertionError


def _require_ports(parsed: Parsed) -> None:
    ports = parsed.tree.root.members[0].header.ports
    if not ports or not parsed.spelling(ports).strip("() \n"):
        raise Unusable("a testbench, or another module with no ports")


def _pruned(text: str, known: Collection[str]) -> str:
    """Without checks of parameters, and without instances of modules that nothing defines.

    Elaboration shows that such instances lie in generate branches that are not taken.
    """
    parsed = Parsed(text)
    instances = parsed.find(SyntaxKind.HierarchyInstantiation)
    gone = [instance for instance in instances if instance.type.valueText not in known]
    return tidy(parsed.edited(map(removal, [*gone, *parsed.find(SyntaxKind.ElabSystemTask)])))


def _bare(text: str) -> str:
    """Without comments and indentation, since a library is stored in each row and never shown."""
    lines = without_comments(text).split("\n")
    return "\n".join(line.strip() for line in lines if line.strip())


def _elaborate(
    top: str, text: str, library: str, values: Values
) -> tuple[dict[str, int], tuple[str, ...], frozenset[int], int]:
    """The top module's signals with their widths, its outputs, its dead lines and its size.

    Raises `Unusable`.
    """
    options = CompilationOptions()
    options.topModules, options.flags = {top}, _FLAGS
    options.paramOverrides = [f"{name}={value}" for name, value in values.items()]
    sources, compilation = pyslang.SourceManager(), Compilation(pyslang.Bag([options]))
    compilation.addSyntaxTree(SyntaxTree.fromFileInMemory(library, sources, "library"))
    compilation.addSyntaxTree(SyntaxTree.fromFileInMemory(text, sources, "design"))
    diagnostics = list(compilation.getAllDiagnostics())
    engine = pyslang.DiagnosticEngine(sources)
    for refusal in (d for d in diagnostics if d.code in (Diags.ErrorTask, Diags.FatalTask)):
        raise Unusable("no usable parameters", engine.formatMessage(refusal))
    for error, message in errors_in(diagnostics, sources):
        if error.code in (Diags.UnknownModule, Diags.UnknownPackage, Diags.UnknownClassOrPackage):
            raise Unusable("needs a definition that is missing", message)
        raise Unusable("does not elaborate", message)
    widths: dict[str, int] = {}
    lines: dict[bool, set[tuple[int, int]]] = {True: set(), False: set()}

    def walk(scope: Any) -> None:
        for symbol in scope:
            if symbol.kind in (SymbolKind.Net, SymbolKind.Variable):
                widths.setdefault(symbol.name, symbol.type.bitstreamWidth)
            elif symbol.kind == SymbolKind.GenerateBlockArray:
                walk(symbol)
            elif symbol.kind == SymbolKind.GenerateBlock:
                where = symbol.syntax.sourceRange
                first, last = map(sources.getLineNumber, (where.start, where.end))
                if symbol.isUninstantiated:
                    lines[False].add((first, last))
                else:
                    lines[True].add((first, last))
                    walk(symbol)

    if not (instances := compilation.getRoot().topInstances):
        raise Unusable("does not elaborate", "it cannot be a top module")
    walk(instances[0].body)
    ports = list(instances[0].body.portList)
    if any(port.kind != SymbolKind.Port for port in ports):
        raise Unusable("has an interface as a port")
    outputs = tuple(port.name for port in ports if port.direction != ArgumentDirection.In)
    if not outputs:
        raise Unusable("has no outputs")
    # In a loop, a branch can be dead in one turn and live in the next.
    dead = lines[False] - lines[True]
    dead_lines = frozenset(n for first, last in dead for n in range(first + 1, last))
    return widths, outputs, dead_lines, _bits(instances[0].body)


def _bits(scope: Any) -> int:
    total = 0
    for symbol in scope:
        if symbol.kind in (SymbolKind.Net, SymbolKind.Variable):
            total += symbol.type.bitstreamWidth
        elif symbol.kind == SymbolKind.Instance:
            total += _bits(symbol.body)
        elif symbol.kind in _SCOPES and not getattr(symbol, "isUninstantiated", False):
            total += _bits(symbol)
    return total
