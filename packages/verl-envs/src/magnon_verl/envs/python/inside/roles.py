"""What a confined process can do: run a script or a program, serve a function, or check one."""

import ast
import atexit
import builtins
import linecache
import os
import random
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from .wire import Broken, Channel

_FILE = "answer.py"
# Sites that ask for a `class Solution` import these for it, and answers rely on that.
_TAKEN_FOR_GRANTED = ("typing", "math", "bisect", "heapq", "itertools", "functools", "collections")


def script(channel: Channel, source: str) -> None:
    """Run a program, and show the value of a last bare expression, as a notebook would."""
    namespace = _module("__main__", source)
    try:
        body = ast.parse(source, _FILE).body
        shown = [body.pop()] if body and isinstance(body[-1], ast.Expr) else []
        exec(compile(ast.Module(body, []), _FILE, "exec"), namespace)
        exec(compile(ast.Interactive(shown), _FILE, "single"), namespace)
    except SystemExit as stop:
        if stop.code:
            print(f"SystemExit: {stop.code}", file=sys.stderr)
    except BaseException as error:
        print(_explained(error), file=sys.stderr)
    channel.send("done")


def program(channel: Channel, preamble: str, source: str, stdin: str) -> None:
    """Run a program as `python answer.py` would. Only its standard output is kept."""
    _attach_streams(stdin)
    namespace = _module("__main__", source)
    sys.argv = [_FILE]
    report: tuple[str, ...] = ("returned",)
    try:
        try:
            exec(compile(preamble, "preamble.py", "exec"), namespace)
            exec(compile(source, _FILE, "exec"), namespace)
        except SystemExit as stop:
            if stop.code:
                raise
        _shut_down(namespace)
    except BaseException as error:
        report = ("raised", _builtin_name(error), _explained(error))
    channel.send(*report)


def _attach_streams(stdin: str) -> None:
    """Real files, since fast programs read descriptor 0 and ask for its size."""
    for descriptor, content in ((0, stdin), (2, "")):
        with open("stream", "w+b") as file:
            os.unlink("stream")
            file.write(content.encode(errors="replace"))
            file.seek(0)
            os.dup2(file.fileno(), descriptor)
    streams = vars(sys)
    for name, descriptor, mode in (("stdin", 0, "r"), ("stdout", 1, "w")):
        stream = open(descriptor, mode, encoding="utf-8", closefd=False)  # noqa: SIM115
        streams[name] = streams[f"__{name}__"] = stream


def _shut_down(namespace: dict[str, Any]) -> None:
    """What Python does at exit, on which buffered output and programs in a thread depend."""
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.__stdout__):
        with suppress(ValueError, AttributeError):
            stream.flush()  # type: ignore[union-attr]
    namespace.clear()


def function(channel: Channel, preamble: str, source: str, name: str) -> None:
    """Load the answer, then call its function for whoever holds the other end."""
    namespace = _module("answer", source)
    if "class Solution" in preamble + source:
        _import_the_usual(namespace)
    try:
        exec(compile(preamble, "preamble.py", "exec"), namespace)
        stub = namespace.get(name)
        exec(compile(source, _FILE, "exec"), namespace)
        target = _entry_point(namespace, name, stub)
    except BaseException as error:
        channel.send("raised", _builtin_name(error), _explained(error))
        return
    channel.send("returned", callable(target))
    while callable(target):
        args, kwargs = channel.receive()
        try:
            channel.send("returned", target(*args, **kwargs))
        except BaseException as error:
            channel.send("raised", _builtin_name(error), _explained(error))


def _import_the_usual(namespace: dict[str, Any]) -> None:
    for name in _TAKEN_FOR_GRANTED:
        module = __import__(name)
        public = getattr(module, "__all__", None) or dir(module)
        namespace[name] = module
        # `math.pow` must not replace the built-in, nor the function `bisect` its module.
        namespace |= {
            n: getattr(module, n) for n in public if n != name and n not in vars(builtins)
        }


def _entry_point(namespace: dict[str, Any], name: str, stub: object) -> Callable[..., Any] | None:
    """The answer's own function, or else that method of a new `Solution` for each call."""
    solution, target = namespace.get("Solution"), namespace.get(name)
    if target is stub and isinstance(solution, type) and hasattr(solution, name):
        return lambda *args, **kwargs: getattr(solution(), name)(*args, **kwargs)
    return target


def check(channel: Channel, source: str, name: str, seed: int, cpu_s: float) -> None:
    """Run a task's tests on each answer whose socket arrives, and report how they ended."""
    while descriptors := socket.recv_fds(channel.connection, 1, 1)[1]:
        signal.setitimer(signal.ITIMER_PROF, cpu_s)
        with socket.socket(fileno=descriptors[0]) as answer:
            report = _checked(source, name, seed, _Candidate(Channel(answer)))
        channel.send(report, time.process_time())


def _checked(source: str, name: str, seed: int, candidate: "_Candidate") -> tuple[object, ...]:
    namespace: dict[str, Any] = {"__name__": "check", name: candidate, "candidate": candidate}
    namespace["Solution"] = lambda: SimpleNamespace(**{name: candidate})
    random.seed(seed)
    outcome, message = "passed", ""
    try:
        exec(_compiled(source), namespace)
        # The source may hold a stub of the function, beside helpers that the tests need.
        tests, namespace[name] = namespace.get("check", candidate), candidate
        if tests is not candidate:
            tests(candidate)
        _run_named_tests(namespace)
    except BaseException as error:
        outcome = "failed"
        message = str(error) if isinstance(error, AssertionError) else repr(error)
    if candidate.broken:
        outcome = "broken"
    return outcome, message[:1000], candidate.last_call, candidate.last_reply


def _run_named_tests(namespace: dict[str, Any]) -> None:
    """Tests written for pytest or unittest, which would otherwise be defined and never run."""
    unittest = sys.modules.get("unittest")
    for name, test in list(namespace.items()):
        if isinstance(test, FunctionType) and name.startswith("test"):
            if not test.__code__.co_argcount:
                test()
        elif not isinstance(test, type) or test.__module__ != "check":
            continue
        elif unittest and issubclass(test, unittest.TestCase):
            unittest.defaultTestLoader.loadTestsFromTestCase(test).debug()
        elif name.startswith("Test"):
            for method in (method for method in dir(test) if method.startswith("test")):
                getattr(test(), method)()


@cache
def _compiled(source: str) -> CodeType:
    return compile(source, "check.py", "exec")


class _Candidate:
    """Arguments travel as copies, so the function cannot change what a test compares with."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.broken = False
        self.last_call: Any = None
        self.last_reply: Any = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            self._channel.send(args, kwargs)
            self.last_call, self.last_reply = (args, kwargs), None
            self.last_reply = self._channel.receive()
        except Broken:
            self.last_call, self.last_reply = (args, kwargs), None
        match self.last_reply:
            case ("returned", value):
                return value
            case ("raised", str(name), str(text)):
                raise _exception(name, text)
        self.broken = True
        raise Broken


def _exception(name: str, text: str) -> Exception:
    kind = getattr(builtins, name, None)
    # StopIteration would quietly end a test's `all(map(...))`.
    if isinstance(kind, type) and issubclass(kind, Exception) and kind is not StopIteration:
        try:
            return kind(text)
        except TypeError:
            pass
    return RuntimeError(text)


def _module(name: str, source: str) -> dict[str, Any]:
    linecache.cache[_FILE] = (len(source), None, source.splitlines(keepends=True), _FILE)
    module = sys.modules[name] = ModuleType(name)
    return vars(module)


def _builtin_name(error: BaseException) -> str:
    return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")


def _explained(error: BaseException) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == _FILE]
    lines = traceback.format_list(frames[-3:]) + traceback.format_exception_only(error)
    return "".join(lines).rstrip()[-1500:]
