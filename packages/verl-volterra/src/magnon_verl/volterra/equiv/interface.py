"""A design's ports as two bit vectors, and which inputs are its clocks and resets."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyslang
from pyslang.ast import (
    ArgumentDirection,
    BinaryOperator,
    Compilation,
    CompilationOptions,
    EdgeKind,
    ExpressionKind,
    StatementKind,
    SymbolKind,
    TimingControlKind,
    UnaryOperator,
)

from magnon_verl.core import TaskError
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Design, Port
from magnon_verl.volterra.verilog.flatten import parse

_RESET_NAME = re.compile(r"(^|_)(n?[a-z]?|a?sync|sys)(rst|reset)(_?[nbl]|_?ni|_?i|\d)?($|_)", re.I)
_ACTIVE_LOW_NAME = re.compile(r"(^|_)n_?[as]?(rst|reset)|(rst|reset)_?([nbl]|ni)($|_)|_n$", re.I)
_NOT = (UnaryOperator.LogicalNot, UnaryOperator.BitwiseNot)
_FORCED_BY_EITHER = {
    BinaryOperator.LogicalOr: 1,
    BinaryOperator.BinaryOr: 1,
    BinaryOperator.LogicalAnd: 0,
    BinaryOperator.BinaryAnd: 0,
}
_TRUE_IF_EQUAL = {
    BinaryOperator.Equality: 1,
    BinaryOperator.CaseEquality: 1,
    BinaryOperator.Inequality: 0,
    BinaryOperator.CaseInequality: 0,
}


@dataclass(frozen=True)
class Field:
    """A port's place in a vector of ports."""

    name: str
    offset: int
    width: int

    @property
    def mask(self) -> int:
        """Its bits, in place."""
        return ((1 << self.width) - 1) << self.offset

    @property
    def select(self) -> str:
        """Its bits, as Verilog selects them."""
        return f"[{self.offset + self.width - 1}:{self.offset}]"


@dataclass(frozen=True)
class Interface:
    """An inout port is both an input and an output."""

    ports: tuple[Port, ...]
    clocks: tuple[str, ...]
    resets: Mapping[str, int]
    """The level at which each acts."""
    asynchronous: tuple[str, ...] = ()
    """The resets that do not wait for a clock."""

    @cached_property
    def inputs(self) -> dict[str, Field]:
        """The vector that is driven."""
        return _packed([port for port in self.ports if port.direction != "output"])

    @cached_property
    def outputs(self) -> dict[str, Field]:
        """The vector that is compared."""
        return _packed([port for port in self.ports if port.direction != "input"])

    @property
    def clock_mask(self) -> int:
        """The input bits that are clocks."""
        return sum(self.inputs[name].mask for name in self.clocks)

    def resetting(self, active: bool) -> int:
        """The input vector that has every reset acting, or none, and zeros elsewhere."""
        return sum(self.inputs[n].mask for n, level in self.resets.items() if level == active)


def width_of(fields: Mapping[str, Field]) -> int:
    """The width of a vector. Verilog has none that is empty."""
    return max(sum(field.width for field in fields.values()), 1)


def find_interface(
    design: Design,
    clocks: Sequence[str] | None = None,
    resets: Mapping[str, int] | None = None,
    also_clocks: Sequence[str] = (),
) -> Interface:
    """The interface, with clocks and resets found from how inputs are used, unless given.

    `also_clocks` are inputs that the netlist shows to reach a clock pin.
    """
    bits = [port.name for port in design.ports if port.direction == "input" and port.width == 1]
    if strays := [name for name in (*(clocks or ()), *(resets or ())) if name not in bits]:
        raise TaskError(f"`{strays[0]}` is not a one-bit input, so it is no clock or reset.")
    uses = _Uses(design)
    if clocks is None:
        clocking = uses.clocks | (set(also_clocks) - set(uses.asynchronous))
        clocks = [name for name in bits if name in clocking and name not in (resets or ())]
    if resets is None:
        others = [name for name in bits if name not in clocks]
        named = {
            name: uses.clearing.get(name, int(not _ACTIVE_LOW_NAME.search(name)))
            for name in others
            if clocks and _RESET_NAME.search(name)
        }
        found = (named | uses.asynchronous) or uses.clearing
        resets = {name: found[name] for name in others if name in found}
    if both := set(clocks) & set(resets):
        raise TaskError(f"`{min(both)}` cannot be both a clock and a reset.")
    asynchronous = tuple(name for name in resets if name in uses.asynchronous)
    return Interface(design.ports, tuple(dict.fromkeys(clocks)), resets, asynchronous)


def _packed(ports: Sequence[Port]) -> dict[str, Field]:
    fields, offset = {}, 0
    for port in ports:
        fields[port.name] = Field(port.name, offset, port.width)
        offset += port.width
    return fields


class _Uses:
    """Follows the edges and leading conditions of clocked blocks back to the top's inputs."""

    def __init__(self, design: Design) -> None:
        self.clocks: set[str] = set()
        self.asynchronous: dict[str, int] = {}
        self.clearing: dict[str, int] = {}
        """Inputs that make a clocked block load nothing but constants, with the level that does."""
        self._drivers: dict[Any, Any] = {}
        options = CompilationOptions()
        options.topModules = {design.top}
        options.flags = gate.AS_LENIENT_AS_SIMULATORS
        tree = parse(design.library + design.text, sources := pyslang.SourceManager())
        compilation = Compilation(pyslang.Bag([options]))
        compilation.addSyntaxTree(tree)
        top = compilation.getRoot().topInstances[0]
        self._inputs = {
            port.internalSymbol: port.name
            for port in top.body.portList
            if port.direction == ArgumentDirection.In
        }
        timed: list[Any] = []
        top.body.visit(
            lookup_table={
                SymbolKind.Instance: self._on_instance,
                SymbolKind.ContinuousAssign: lambda node: self._on_assignment(node.assignment),
                SymbolKind.Net: lambda net: self._drivers.setdefault(net, net.initializer),
                StatementKind.Timed: timed.append,
            }
        )
        for statement in timed:
            self._on_timed(statement)
        del sources

    def _on_instance(self, instance: Any) -> None:
        for connection in instance.portConnections:
            inner, outer = getattr(connection.port, "internalSymbol", None), connection.expression
            if inner and outer and connection.port.direction == ArgumentDirection.In:
                self._drivers[inner] = outer

    def _on_assignment(self, assignment: Any) -> None:
        if assignment.kind == ExpressionKind.Assignment:
            for symbol in _signals(assignment.left)[:1]:
                self._drivers[symbol] = assignment.right

    def _on_timed(self, statement: Any) -> None:
        timing, body = statement.timing, _first(statement.stmt)
        events = timing.events if timing.kind == TimingControlKind.EventList else [timing]
        edges = [
            event
            for event in events
            if event.kind == TimingControlKind.SignalEvent and event.edge != EdgeKind.None_
        ]
        tested: set[Any] = set()
        branch = body
        while branch and branch.kind == StatementKind.Conditional:
            tested.update(_signals(branch.conditions[0].expr))
            branch = _first(branch.ifFalse)
        clocks = [edge for edge in edges if tested.isdisjoint(_signals(edge.expr))] or edges
        for edge in edges:
            if edge in clocks:
                self.clocks.update(self._cone(edge.expr, set()))
            else:
                level = int(edge.edge == EdgeKind.PosEdge)
                self.asynchronous.update(self._forcing(edge.expr, level, set()))
        if edges and body and body.kind == StatementKind.Conditional and _is_constant(body.ifTrue):
            self.clearing.update(self._forcing(body.conditions[0].expr, 1, set()))

    def _cone(self, expression: Any, seen: set[Any]) -> Iterator[str]:
        for symbol in _signals(expression):
            if symbol in self._inputs:
                yield self._inputs[symbol]
            elif symbol not in seen and (driver := self._drivers.get(symbol)):
                seen.add(symbol)
                yield from self._cone(driver, seen)

    def _forcing(self, expression: Any, level: int, seen: set[Any]) -> Iterator[tuple[str, int]]:
        """The inputs that bring the expression to `level` alone, each with its own level."""
        kind = expression.kind
        if kind == ExpressionKind.NamedValue:
            if (symbol := expression.symbol) in self._inputs:
                yield self._inputs[symbol], level
            elif symbol not in seen and (driver := self._drivers.get(symbol)):
                yield from self._forcing(driver, level, seen | {symbol})
        elif kind == ExpressionKind.Conversion:
            yield from self._forcing(expression.operand, level, seen)
        elif kind == ExpressionKind.UnaryOp and expression.op in _NOT:
            yield from self._forcing(expression.operand, 1 - level, seen)
        elif kind == ExpressionKind.BinaryOp:
            if _FORCED_BY_EITHER.get(expression.op) == level:
                yield from self._forcing(expression.left, level, seen)
                yield from self._forcing(expression.right, level, seen)
            elif expression.op in _TRUE_IF_EQUAL and (bit := _bit(expression.right)) is not None:
                equal = _TRUE_IF_EQUAL[expression.op] == level
                yield from self._forcing(expression.left, bit if equal else 1 - bit, seen)


def _signals(node: Any) -> list[Any]:
    named: list[Any] = []
    node.visit(lookup_table={ExpressionKind.NamedValue: lambda found: named.append(found.symbol)})
    return [symbol for symbol in named if symbol.kind in (SymbolKind.Net, SymbolKind.Variable)]


def _bit(expression: Any) -> int | None:
    while expression.kind == ExpressionKind.Conversion:
        expression = expression.operand
    if expression.kind != ExpressionKind.IntegerLiteral or expression.value.hasUnknown:
        return None
    return int(expression.value) & 1


def _first(statement: Any) -> Any:
    """The first statement, inside any blocks."""
    while statement and statement.kind in (StatementKind.Block, StatementKind.List):
        if statement.kind == StatementKind.Block:
            statement = statement.body
        else:
            inner = (s for s in statement.list if s.kind != StatementKind.VariableDeclaration)
            statement = next(inner, None)
    return statement


def _is_constant(statement: Any) -> bool:
    assignments: list[Any] = []
    statement.visit(lookup_table={ExpressionKind.Assignment: assignments.append})
    return bool(assignments) and not any(_signals(each.right) for each in assignments)
