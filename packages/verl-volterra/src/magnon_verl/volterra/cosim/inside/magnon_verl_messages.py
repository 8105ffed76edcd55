"""Describes why a test failed: the message, the test's line and the values in it."""

import ast
import linecache
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

from cocotb.regression import SimFailure
from cocotb.types import Logic, LogicArray

# Addresses and folders change from run to run, and feedback must not.
_UNSTABLE = re.compile(r" at 0x[0-9a-f]+|/\S*/(?:tests-\w+|job|magnon-verl-\w+)/")
_ARRAY = re.compile(r"LogicArray\('([^']*)', Range\([^)]*\)\)|Logic\('(.)'\)")
_VALUES_SHOWN = 8


def describe(error: BaseException, tests: str) -> str:
    """One line on an exception. `tests` is the folder of the task's own files."""
    if isinstance(error, SimFailure):
        return "the simulation ran out of events while the test was still waiting"
    lines = [line.strip() for line in str(error)[:2000].splitlines()]
    text = "; ".join(line for line in lines[:2] if line and not line.startswith("+"))
    if not isinstance(error, AssertionError):
        text = f"{type(error).__name__}: {text}"
    text = _ARRAY.sub(lambda found: _shown(found[1] or found[2]), _UNSTABLE.sub("", text))[:400]
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame, line) for frame, line in frames if frame.f_code.co_filename.startswith(tests)]
    if own:
        text += f" ({_place(*own[-1])[:400]})"
    return text.encode(errors="replace").decode()


def _place(frame: FrameType, number: int) -> str:
    file = frame.f_code.co_filename
    name = Path(file).name
    place = f"line {number}" + f" of {name}" * (name != "test_design.py")
    if not re.search(r"\bassert\b", linecache.getline(file, number)):
        return place
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(node, ast.Assert) and node.lineno == number:
            values = list(dict.fromkeys(_values(node.test, frame)))[:_VALUES_SHOWN]
            given = f", with {', '.join(values)}" if values else ""
            return f"{place}: `assert {ast.unparse(node.test)[:160]}`{given}"
    return place


def _values(node: ast.AST, frame: FrameType) -> Iterator[str]:
    """Each variable or signal that an expression reads. Nothing is called a second time."""
    is_plain = not any(isinstance(each, ast.Call | ast.Await) for each in ast.walk(node))
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and is_plain:
        spelt = ast.unparse(node)
        try:
            value = eval(spelt, frame.f_globals, frame.f_locals)
        except Exception:
            return
        if isinstance(value, Logic | LogicArray):
            yield f"{spelt} = {_shown(str(value))[:80]}"
        elif isinstance(value, int | float | str):
            yield f"{spelt} = {repr(value)[:80]}"
        elif not callable(value):
            return
    if not isinstance(node, ast.Name) and not (is_plain and isinstance(node, ast.Attribute)):
        for child in ast.iter_child_nodes(node):
            yield from _values(child, frame)
    elif isinstance(node, ast.Attribute) and node.attr.startswith("to_"):
        yield from _values(node.value, frame)


def _shown(bits: str) -> str:
    return bits if bits.strip("01") or not bits else str(int(bits, 2))
