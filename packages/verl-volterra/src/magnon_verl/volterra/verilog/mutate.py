"""Wrong designs for the audit: one change to the syntax tree, or constant outputs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

from pyslang.ast import VisitAction
from pyslang.parsing import Token, TokenKind
from pyslang.syntax import SyntaxKind

from magnon_verl.core import WrongAnswer
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.flatten import parse
from magnon_verl.volterra.verilog.gate import check

_OPERATORS = {
    SyntaxKind.AddExpression: ("-",),
    SyntaxKind.SubtractExpression: ("+",),
    SyntaxKind.MultiplyExpression: ("+",),
    SyntaxKind.DivideExpression: ("%",),
    SyntaxKind.ModExpression: ("/",),
    SyntaxKind.BinaryAndExpression: ("|", "^"),
    SyntaxKind.BinaryOrExpression: ("&", "^"),
    SyntaxKind.BinaryXorExpression: ("|", "&"),
    SyntaxKind.BinaryXnorExpression: ("^",),
    SyntaxKind.LogicalAndExpression: ("||",),
    SyntaxKind.LogicalOrExpression: ("&&",),
    SyntaxKind.EqualityExpression: ("!=", ">="),
    SyntaxKind.InequalityExpression: ("==", "<"),
    SyntaxKind.LessThanExpression: ("<=", ">"),
    SyntaxKind.LessThanEqualExpression: ("<", ">="),
    SyntaxKind.GreaterThanExpression: (">=", "<"),
    SyntaxKind.GreaterThanEqualExpression: (">", "<="),
    SyntaxKind.LogicalShiftLeftExpression: (">>",),
    SyntaxKind.LogicalShiftRightExpression: ("<<",),
    SyntaxKind.ArithmeticShiftLeftExpression: (">>>",),
    SyntaxKind.ArithmeticShiftRightExpression: (">>",),
    SyntaxKind.UnaryBitwiseNotExpression: ("",),
    SyntaxKind.UnaryLogicalNotExpression: ("",),
    SyntaxKind.UnaryMinusExpression: ("",),
    SyntaxKind.UnaryBitwiseAndExpression: ("|",),
    SyntaxKind.UnaryBitwiseOrExpression: ("&",),
    SyntaxKind.UnaryBitwiseXorExpression: ("|", "~^"),
}
_ASSIGNMENTS = (SyntaxKind.AssignmentExpression, SyntaxKind.NonblockingAssignmentExpression)
_EDGES = {TokenKind.PosEdgeKeyword: "negedge", TokenKind.NegEdgeKeyword: "posedge"}
# A change in these alters the interface, the timing or what is printed, not the function.
_LEFT_ALONE = (
    SyntaxKind.ModuleHeader,
    SyntaxKind.PortDeclaration,
    SyntaxKind.VariableDimension,
    SyntaxKind.DelayControl,
    SyntaxKind.Delay3,
    SyntaxKind.ImmediateAssertStatement,
)
_INTERFACE = (
    SyntaxKind.PortDeclaration,
    SyntaxKind.ParameterDeclarationStatement,
    SyntaxKind.TypedefDeclaration,
)


@dataclass(frozen=True)
class _Edit:
    start: int
    end: int
    text: str


def fenced(source: str) -> str:
    """A design as a model's whole response."""
    return f"```verilog\n{source.rstrip()}\n```"


def mutants(
    design: Design,
    rng: Random,
    equivalent: Callable[[str], bool] = lambda text: False,
    *,
    library: str = "",
) -> Iterator[WrongAnswer]:
    """Variants that differ in one place and pass the gate, lazily, in random order.

    Those whose text `equivalent` accepts are set aside: no test could tell them apart.
    """
    source = design.text.encode()
    edits = list(dict.fromkeys(_edits(design, source)))
    rng.shuffle(edits)
    for edit in edits:
        head = source[: edit.start].decode()
        text = head + edit.text + source[edit.end :].decode()
        try:
            check(text, design.top, library=library or design.library)
        except Rejected:
            continue
        if not equivalent(text):
            number = head.count("\n")
            before, after = (each.split("\n")[number].strip() for each in (design.text, text))
            yield WrongAnswer(fenced(text), f"`{after}` in place of `{before}`")


def constants(design: Design) -> Iterator[WrongAnswer]:
    """The top module's interface with no logic: its outputs undriven, or all constant."""
    tree = parse(design.text)
    kept: list[str] = []

    def keep(node: Any) -> None:
        if node.kind == SyntaxKind.PackageDeclaration:
            kept.insert(0, str(node))
        elif node.header.name.valueText == design.top:
            kept.append(str(node.header))
            kept.extend(str(member) for member in node.members if member.kind in _INTERFACE)

    kinds = (SyntaxKind.ModuleDeclaration, SyntaxKind.PackageDeclaration)
    tree.root.visit(lookup_table=dict.fromkeys(kinds, keep))
    opening = "\n".join(part.strip() for part in kept)
    yield WrongAnswer(fenced(f"{opening}\nendmodule"), "a module with no logic")
    outputs = [port.name for port in design.ports if port.direction == "output"]
    values = {"'0": "0", "'1": "all ones", "1": "1"}
    for value, said in values.items() if outputs else ():
        # Icarus refuses `assign` to an `output reg` that has an initial value.
        body = "".join(
            f"initial {name} = {value};\n"
            if _has_initial_value(tree, name)
            else f"assign {name} = {value};\n"
            for name in outputs
        )
        yield WrongAnswer(fenced(f"{opening}\n{body}endmodule"), f"every output constant {said}")


def _has_initial_value(tree: Any, name: str) -> bool:
    ports: list[Any] = []
    tree.root.visit(lookup_table={SyntaxKind.ImplicitAnsiPort: ports.append})
    return any(p.declarator.name.valueText == name and p.declarator.initializer for p in ports)


def _edits(design: Design, source: bytes) -> list[_Edit]:
    edits: list[_Edit] = []
    inputs = {port.name: port.width for port in design.ports if port.direction == "input"}

    def replace(node: Any, template: str) -> None:
        span = node.range if isinstance(node, Token) else node.sourceRange
        start, end = span.start.offset, span.end.offset
        edits.append(_Edit(start, end, template.format(source[start:end].decode())))

    def inspect(node: Any) -> Any:
        kind = node.kind
        if isinstance(node, Token):
            return VisitAction.Advance
        if kind in _LEFT_ALONE or _prints(node):
            return VisitAction.Skip
        if kind in _OPERATORS:
            for operator in _OPERATORS[kind]:
                replace(node.operatorToken, operator)
        elif kind == SyntaxKind.ConditionalPredicate:
            replace(node, "!({})")
        elif kind in _ASSIGNMENTS and node.parent.kind != SyntaxKind.ForLoopStatement:
            replace(node.right, "~({})")
            if node.parent.kind == SyntaxKind.ExpressionStatement:
                replace(node, "")
        elif kind == SyntaxKind.SignalEventExpression:
            if node.edge and node.edge.kind in _EDGES:
                replace(node.edge, _EDGES[node.edge.kind])
            return VisitAction.Skip
        elif kind == SyntaxKind.IntegerLiteralExpression:
            replace(node, str(int(node.literal.value) ^ 1))
        elif kind == SyntaxKind.IntegerVectorExpression and not node.value.value.hasUnknown:
            size = node.size.rawText if node.size else ""
            signed = "s" * ("s" in node.base.rawText.lower())
            replace(node, f"{size}'{signed}d{abs(int(node.value.value) ^ 1)}")
        elif kind == SyntaxKind.IdentifierName and (name := node.identifier.valueText) in inputs:
            alike = [other for other, width in inputs.items() if width == inputs[name]]
            if len(alike) > 1:
                replace(node, alike[alike.index(name) - 1])
        return VisitAction.Advance

    tree = parse(design.text)
    tree.root.visit(inspect)
    return edits


def _prints(node: Any) -> bool:
    return bool(
        node.kind == SyntaxKind.ExpressionStatement
        and node.expr.getFirstToken().kind == TokenKind.SystemIdentifier
    )
