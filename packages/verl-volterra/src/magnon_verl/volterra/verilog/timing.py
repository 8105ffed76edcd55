"""Finds waits and initial values that no hardware has. Yosys's readers pass over them."""

from collections.abc import Iterator
from typing import Any

from pyslang.ast import VisitAction
from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.verilog.design import Rejected
from magnon_verl.volterra.verilog.flatten import parse, quoted

_PROCESSES = (
    SyntaxKind.AlwaysBlock,
    SyntaxKind.AlwaysFFBlock,
    SyntaxKind.AlwaysCombBlock,
    SyntaxKind.AlwaysLatchBlock,
    SyntaxKind.InitialBlock,
)
_EVENTS = (
    SyntaxKind.EventControl,
    SyntaxKind.EventControlWithExpression,
    SyntaxKind.ImplicitEventControl,
)
_WAITS = (SyntaxKind.WaitStatement, SyntaxKind.ParallelBlockStatement, *_EVENTS)
_ASSIGNMENTS = (SyntaxKind.AssignmentExpression, SyntaxKind.NonblockingAssignmentExpression)
_PORTS = (SyntaxKind.ImplicitAnsiPort, SyntaxKind.PortDeclaration)
_NAMES = (SyntaxKind.IdentifierName, SyntaxKind.IdentifierSelectName)
_SCOPES = (*_PROCESSES, SyntaxKind.FunctionDeclaration, SyntaxKind.TaskDeclaration)
_QUERIES = ("$bits", "$size", "$left", "$right", "$low", "$high", "$dimensions")


def require_hardware(text: str) -> None:
    """Raise `Rejected` if a process that drives something waits anywhere but at its head.

    A delay inside a process that an event starts, as in `q <= #1 d`, is dropped by synthesis.
    `logic y = a & b` is refused too: Yosys would take it for an `assign`, as no simulator does.
    """
    tree = parse(text)
    for module in _find(tree.root, SyntaxKind.ModuleDeclaration):
        for name in _read_at_power_up(module):
            where = quoted(name.location, tree.sourceManager)
            raise Rejected(
                "not_synthesizable",
                f"An initial value is set once, so it cannot follow `{name.valueText[:60]}`: "
                f"use `assign`{where}",
            )
    for process in _find(tree.root, *_PROCESSES):
        body = _unwrapped(process.statement)
        kinds: tuple[Any, ...] = _WAITS
        is_headed = (
            process.kind != SyntaxKind.InitialBlock
            and body.kind == SyntaxKind.TimingControlStatement
            and body.timingControl.kind in _EVENTS
        )
        if is_headed:
            body = body.statement
        elif process.kind in (SyntaxKind.AlwaysBlock, SyntaxKind.InitialBlock):
            kinds = (*_WAITS, SyntaxKind.DelayControl)
        waits = _find(body, *kinds)
        if waits and _find(body, *_ASSIGNMENTS):
            word = waits[0].getFirstToken()
            where = quoted(word.location, tree.sourceManager)
            raise Rejected("not_synthesizable", f"`{word.rawText}` cannot be synthesized{where}")


def _read_at_power_up(module: Any) -> Iterator[Any]:
    """The names of changing signals that a variable's initialiser or an `initial` block reads."""
    variables = _declarators(module, SyntaxKind.DataDeclaration)
    initialised = [each for each in variables if each.initializer]
    blocks = [each for each in _find(module, SyntaxKind.InitialBlock) if _assigned(each)]
    if not (initialised or blocks):
        return
    signals = [*variables, *_declarators(module, SyntaxKind.NetDeclaration, *_PORTS)]
    fixed = {each.name.valueText for each in initialised}.union(*map(_assigned, blocks))
    for process in _find(module, *_PROCESSES):
        if process.kind != SyntaxKind.InitialBlock:
            fixed -= _assigned(process)
    changing = {each.name.valueText for each in signals} - fixed
    for node in (*(each.initializer for each in initialised), *blocks):
        local = {each.name.valueText for each in _find(node, SyntaxKind.Declarator)}
        followed = changing - local - _assigned(node)
        yield from (name for name in _reads(node) if name.valueText in followed)


def _declarators(module: Any, *kinds: Any) -> list[Any]:
    """Those that lie in no process, function or task."""
    found: list[Any] = []
    skipped = dict.fromkeys(_SCOPES, lambda _: VisitAction.Skip)
    module.visit(lookup_table=skipped | dict.fromkeys(kinds, found.append))
    declarators = (each for node in found for each in _find(node, SyntaxKind.Declarator))
    return [each for each in declarators if each.parent.kind in kinds]


def _assigned(node: Any) -> set[str]:
    targets = (each.left for each in _find(node, *_ASSIGNMENTS))
    return {name.identifier.valueText for each in targets for name in _find(each, *_NAMES)}


def _reads(node: Any) -> list[Any]:
    """The names whose values are used: not those of members, nor those in a query or a message."""
    found: list[Any] = []

    def on_name(name: Any) -> None:
        parent = name.parent
        is_member = parent.kind == SyntaxKind.ScopedName and parent.right is name
        is_key = parent.kind == SyntaxKind.AssignmentPatternItem and parent.key is name
        if not (is_member or is_key):
            found.append(name.identifier)

    def on_call(call: Any) -> Any:
        name = call.getFirstToken().rawText
        prints = name.startswith("$") and call.parent.kind == SyntaxKind.ExpressionStatement
        return VisitAction.Skip if prints or name in _QUERIES else VisitAction.Advance

    table = dict.fromkeys(_NAMES, on_name) | {SyntaxKind.InvocationExpression: on_call}
    node.visit(lookup_table=table)
    return found


def _unwrapped(statement: Any) -> Any:
    while statement.kind == SyntaxKind.SequentialBlockStatement and len(statement.items) == 1:
        statement = statement.items[0]
    return statement


def _find(node: Any, *kinds: Any) -> list[Any]:
    found: list[Any] = []
    node.visit(lookup_table=dict.fromkeys(kinds, found.append))
    return found
