"""Finds waits that no hardware has. Yosys's readers pass over them in silence."""

from typing import Any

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


def require_hardware(text: str) -> None:
    """Raise `Rejected` if a process that drives something waits anywhere but at its head.

    A delay inside a process that an event starts, as in `q <= #1 d`, is dropped by synthesis.
    """
    if "@" not in text and "#" not in text and "wait" not in text:
        return
    tree = parse(text)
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


def _unwrapped(statement: Any) -> Any:
    while statement.kind == SyntaxKind.SequentialBlockStatement and len(statement.items) == 1:
        statement = statement.items[0]
    return statement


def _find(node: Any, *kinds: Any) -> list[Any]:
    found: list[Any] = []
    node.visit(lookup_table=dict.fromkeys(kinds, found.append))
    return found
