"""Completes an answer with what it needs from the response's other code blocks."""

import ast
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_SETTINGS = ("setrecursionlimit", "set_int_max_str_digits")


def statements(source: str) -> list[ast.stmt]:
    """The top-level statements, or none if the text is no Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def with_helpers(source: str, blocks: Sequence[str], preamble: str) -> str:
    """The source after the definitions that it names and lacks, and the code that fills them.

    Nothing else is added, so examples and drafts never run.
    """
    own = statements(source)
    given = {name for node in (*own, *statements(preamble)) for name in _bound(node)}
    others = [
        node for block in blocks if block != source for node in statements(textwrap.dedent(block))
    ]
    answer_names = {node.name for node in own if isinstance(node, _DEFINITIONS)}
    makers = _makers(others, answer_names)
    waiting = [node for node in others if _is_setting(node)]
    taken = set(waiting)
    waiting += own
    while waiting:
        for name in _free_names(waiting.pop()) - given:
            needed = [node for node in makers.pop(name, ()) if node not in taken]
            taken.update(needed)
            waiting += needed
    helpers = [ast.unparse(node) for node in others if node in taken]
    future = [ast.unparse(node) for node in own if getattr(node, "module", "") == "__future__"]
    if helpers and future:
        return "\n".join((*future, *helpers, *map(ast.unparse, own[len(future) :])))
    return "\n".join((*helpers, source))


def with_main_call(source: str, later_blocks: Iterable[str]) -> str:
    """A program that only defines things, followed by the later block that starts it."""
    own = statements(source)
    functions = {node.name for node in own if isinstance(node, ast.FunctionDef)}
    if any(functions & _free_names(node) for node in own if not isinstance(node, _DEFINITIONS)):
        return source
    for block in later_blocks:
        if any(functions & _free_names(node) for node in statements(block)):
            return f"{source}\n{block}"
    return source


def _makers(nodes: Sequence[ast.stmt], answer_names: set[str]) -> dict[str, list[ast.stmt]]:
    """For each name, its last definition and the statements after it that change its value."""
    makers: defaultdict[str, list[ast.stmt]] = defaultdict(list)
    changed_by: dict[str, set[str]] = {}
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            changed_by[node.name] = _changed(node)
        read = _free_names(node) if isinstance(node, _DEFINITIONS) else _names(node, ast.Load)
        for name in _bound(node):
            rebuilt = name in read and not isinstance(node, _DEFINITIONS)
            makers[name] = [*makers[name], node] if rebuilt else [node]
        # What calls the answer, prints or reads is an example of its use.
        if isinstance(node, _DEFINITIONS) or read & {*answer_names, "print", "input"}:
            continue
        through_calls = {name for called in read for name in changed_by.get(called, ())}
        for name in (_changed(node) | through_calls) - set(_bound(node)):
            makers[name].append(node)
    return makers


def _changed(node: ast.stmt) -> set[str]:
    """The names that a statement assigns to, stores into, or calls a method of for its effect."""
    names = set()
    for part in ast.walk(node):
        target: ast.AST | None = None
        if isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
            target = part.value.func if isinstance(part.value.func, ast.Attribute) else None
        elif isinstance(getattr(part, "ctx", None), ast.Store):
            target = part
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            names.add(target.id)
    return names


def _is_setting(node: ast.stmt) -> bool:
    match node:
        case ast.ImportFrom(names=[ast.alias(name="*")]):
            return True
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=name))):
            return name in _SETTINGS
    return False


def _names(node: ast.stmt, context: type[ast.expr_context]) -> set[str]:
    found = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in found if isinstance(name.ctx, context)}


def _free_names(node: ast.stmt) -> set[str]:
    """The names that a statement reads from outside itself."""
    read = _names(node, ast.Load)
    if not isinstance(node, _DEFINITIONS):
        return read
    parts = list(ast.walk(node))
    parameters = {part.arg for part in parts if isinstance(part, ast.arg)}
    shared = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
    return (read - parameters - _names(node, ast.Store)) | shared


def _bound(node: ast.stmt) -> Iterator[str]:
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield from ((alias.asname or alias.name).partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        yield from _names(node, ast.Store) - _comprehension_names(node)


def _comprehension_names(node: ast.stmt) -> set[str]:
    loops = (part for part in ast.walk(node) if isinstance(part, ast.comprehension))
    targets = (part for loop in loops for part in ast.walk(loop.target))
    return {part.id for part in targets if isinstance(part, ast.Name)}
