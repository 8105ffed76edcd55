"""Wrong programs, for `audit`."""

import ast
from collections.abc import Iterator
from random import Random

from magnon_verl.core import WrongAnswer
from magnon_verl.envs.coding.task import CodeTask

_SWAPS: dict[type[ast.AST], type[ast.AST]] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.And: ast.Or,
    ast.Or: ast.And,
    # Opposites: moving a boundary by one often leaves a program as correct as it was.
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Lt: ast.GtE,
    ast.GtE: ast.Lt,
    ast.Gt: ast.LtE,
    ast.LtE: ast.Gt,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
}
_NEIGHBOURS: dict[type[ast.AST], type[ast.cmpop]] = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
}
_LONGEST_CONSTANT = 10_000


def constant_functions(name: str) -> Iterator[WrongAnswer]:
    """Functions that ignore their arguments, or hand back the first."""
    for value in ("None", "True", "False", "0", "''", "[]", "args[0]"):
        source = f"def {name}(*args, **kwargs):\n    return {value}"
        yield WrongAnswer(f"```python\n{source}\n```", f"a function that returns {value}")


def constant_programs(task: CodeTask) -> Iterator[WrongAnswer]:
    """Programs that work nothing out."""
    sources = {
        "nothing": "print()",
        "its input": "print(open(0).read())",
        "the first test's output": f"print({task.runs[0].stdout[:_LONGEST_CONSTANT]!r})",
    }
    for what, source in sources.items():
        yield WrongAnswer(f"```python\n{source}\n```", f"a program that prints {what}")


def mutants(source: str, name: str, rng: Random) -> Iterator[WrongAnswer]:
    """The source with one operator turned round, or one result dropped. A program has no name."""
    try:
        places = list(range(len(_nodes(ast.parse(source), name))))
    except (SyntaxError, ValueError):
        return
    rng.shuffle(places)
    for place in places:
        tree = ast.parse(source)
        node = _nodes(tree, name)[place]
        before = ast.unparse(node)
        if _spoil(node):
            description = f"`{before}` changed to `{ast.unparse(node)}`"
            yield WrongAnswer(f"```python\n{ast.unparse(tree)}\n```", description)


def off_by_one(source: str) -> Iterator[str]:
    """The source with one integer, or one comparison's boundary, moved by one.

    `audit` leaves these out, since in other people's code many are as correct as the original.
    """
    tree = ast.parse(source)
    for node in ast.walk(tree):
        match node:
            case ast.Constant(value=int() as value) if not isinstance(value, bool):
                field, changes = "value", list[object]([value - 1, value + 1])
            case ast.Compare(ops=[first, *others]) if type(first) in _NEIGHBOURS:
                field, changes = "ops", [[_NEIGHBOURS[type(first)](), *others]]
            case _:
                continue
        original = getattr(node, field)
        for change in changes:
            setattr(node, field, change)
            yield ast.unparse(tree)
        setattr(node, field, original)


def _nodes(tree: ast.Module, name: str) -> list[ast.AST]:
    if not name:
        body: list[ast.stmt] = []
        for top in tree.body:
            guard = isinstance(top, ast.If) and "__name__" in ast.dump(top.test)
            body += top.body if isinstance(top, ast.If) and guard else [top]
        return [node for statement in body for node in ast.walk(statement)]
    classes = [c for c in tree.body if isinstance(c, ast.ClassDef) and c.name == "Solution"]
    defined = [*(method for c in classes for method in c.body), *tree.body]
    functions = [f for f in defined if isinstance(f, ast.FunctionDef) and f.name == name]
    return [node for function in functions[-1:] for s in function.body for node in ast.walk(s)]


def _spoil(node: ast.AST) -> bool:
    match node:
        case ast.BinOp() | ast.BoolOp() | ast.AugAssign() if type(node.op) in _SWAPS:
            vars(node)["op"] = _SWAPS[type(node.op)]()
        case ast.Compare() if type(node.ops[0]) in _SWAPS:
            vars(node)["ops"] = [_SWAPS[type(node.ops[0])](), *node.ops[1:]]
        case ast.Return(value=ast.expr() as value) if ast.unparse(value) != "None":
            node.value = ast.Constant(None)
        case _:
            return False
    return True
