"""Runs an answer in one process, and compares what it returns in another."""

import json
import math
import reprlib
import socket
from typing import Any

from magnon_verl.core import BudgetExceeded, TaskError, Verdict
from magnon_verl.envs.coding.source import source_of
from magnon_verl.envs.coding.task import CodeTask
from magnon_verl.envs.python.inside.wire import Broken
from magnon_verl.envs.python.interpreter import Caps, Interpreter, Job

_SHORT = reprlib.Repr()
_SHORT.maxlist = _SHORT.maxtuple = _SHORT.maxdict = _SHORT.maxset = 20
_SHORT.maxstring, _SHORT.maxlevel = 200, 4


def check_task(task: CodeTask, interpreter: Interpreter, caps: Caps) -> None:
    """Raise `TaskError` if the task's own code cannot run, or never calls the function."""
    try:
        if task.preamble:
            with interpreter.start("function", [task.preamble, "", task.entry_point], caps) as job:
                if (reply := job.channel.receive())[0] == "raised":
                    raise TaskError(f"The task's preamble fails: {reply[2]}")
        if task.check.strip():
            ours, theirs = socket.socketpair()
            theirs.close()
            with ours:
                outcome, message, _, _ = _run_check(task, interpreter, caps, ours)
            if outcome != "broken":
                cause = f": {message}" if message else "."
                raise TaskError(f"The task's check ends without calling the function{cause}")
    except (Broken, BudgetExceeded):
        raise TaskError("The task's own code crashes or runs out of time.") from None


def judge(task: CodeTask, response: str, interpreter: Interpreter, caps: Caps) -> Verdict:
    """Pass only if every test does. The expected values never enter the answer's process."""
    if not (source := source_of(response, task)).strip():
        return Verdict.fail("no_answer", "Give the function in a Python code block.")
    with interpreter.start("function", [task.preamble, source, task.entry_point], caps) as answer:
        try:
            failure = _loading_failure(task, answer) or _test_failure(task, answer)
            if failure is None and task.check.strip():
                failure = _check_failure(task, answer, interpreter)
        except Broken:
            return Verdict.fail("crashed", answer.explain_end())
    return failure or Verdict.passed()


def matches(value: Any, expected: Any, tolerance: float | None = None) -> bool:
    """Whether a value is what JSON describes: a tuple counts as a list, and floats may round."""
    match expected:
        case bool() | None:
            return value is expected
        case _ if isinstance(value, bool):
            return False
        case int() if tolerance is not None and isinstance(value, float):
            return abs(expected) < 1e308 and matches(value, float(expected), tolerance)
        case float() if isinstance(value, int | float) and value != expected:
            relative, absolute = (1e-9, 1e-12) if tolerance is None else (tolerance, tolerance)
            if abs(value) >= 1e308:
                return False
            return math.isclose(value, expected, rel_tol=relative, abs_tol=absolute)
        case list():
            if not isinstance(value, list | tuple) or len(value) != len(expected):
                return False
            return all(matches(*pair, tolerance) for pair in zip(value, expected, strict=True))
        case dict():
            if not isinstance(value, dict) or len(value) != len(expected):
                return False
            keyed = {_json_key(key): item for key, item in value.items()}
            return all(
                key in keyed and matches(keyed[key], expected[key], tolerance) for key in expected
            )
    return bool(value == expected)


def _json_key(key: object) -> object:
    return json.dumps(key) if key is None or isinstance(key, int | float) else key


def _loading_failure(task: CodeTask, answer: Job) -> Verdict | None:
    match answer.channel.receive():
        case ("returned", True):
            return None
        case ("returned", _):
            return Verdict.fail("no_answer", f"The code defines no function {task.entry_point}.")
        case ("raised", "SyntaxError" | "IndentationError" | "TabError", str(text)):
            return Verdict.fail("compile_error", text)
        case reply:
            return _wrong("Loading the code", reply)


def _test_failure(task: CodeTask, answer: Job) -> Verdict | None:
    for test in task.calls:
        answer.channel.send(test.args, test.kwargs)
        match reply := answer.channel.receive():
            case ("returned", value) if matches(value, test.expected, task.tolerance):
                continue
        return _wrong(_call(task, test.args, test.kwargs), reply)
    return None


def _check_failure(task: CodeTask, answer: Job, interpreter: Interpreter) -> Verdict | None:
    outcome, message, call, reply = _run_check(
        task, interpreter, answer.caps, answer.channel.connection
    )
    if outcome == "passed":
        return None
    if outcome == "broken" or call is None:
        raise Broken
    remark = f" {message}" if task.show_assertions else ""
    return _wrong(_call(task, *call), reply, remark)


def _run_check(task: CodeTask, interpreter: Interpreter, caps: Caps, peer: socket.socket) -> Any:
    return interpreter.check(task.check, task.entry_point, task.seed, caps, peer)


def _wrong(what: str, reply: Any, remark: str = "") -> Verdict:
    match reply:
        case ("raised", "MemoryError", _):
            return Verdict.timeout("memory_limit", f"{what} ran out of memory.")
        case ("raised", _, str(text)):
            return Verdict.fail("runtime_error", f"{what} raised:\n{text}")
        case ("returned", value):
            return Verdict.fail("mismatch", f"A test failed: {what} gave {_shown(value)}.{remark}")
    raise Broken


def _call(task: CodeTask, args: Any, kwargs: Any) -> str:
    given = [*map(_shown, args), *(f"{key}={_shown(value)}" for key, value in kwargs.items())]
    return f"{task.entry_point}({', '.join(given)[:600]})"


def _shown(value: object) -> str:
    try:
        return _SHORT.repr(value)[:600]
    except ValueError:
        return "a number too long to show"
