"""Runs a whole program on each test's standard input, and judges what it prints."""

import math
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from magnon_verl.core import BudgetExceeded, TaskError, Verdict
from magnon_verl.envs.coding.source import program_of
from magnon_verl.envs.coding.task import MAX_STREAM_CHARS, CodeTask, Run
from magnon_verl.envs.python.inside.wire import Broken
from magnon_verl.envs.python.interpreter import Caps, Interpreter

_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]+")
_REAL_NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_SHOWN_CHARS = 300


@dataclass(frozen=True)
class _Judgement:
    accepted: bool
    said: str = ""
    """What a checker returned or raised, for the task's author."""


def check_task(task: CodeTask, interpreter: Interpreter, caps: Caps) -> None:
    """Raise `TaskError` if the preamble cannot run, or the checker refuses an expected output."""
    try:
        if task.preamble:
            with interpreter.start("function", [task.preamble, "", ""], caps) as job:
                if (reply := job.channel.receive())[0] == "raised":
                    raise TaskError(f"The task's preamble fails: {reply[2]}")
        with _comparison(task, interpreter, caps) as compare:
            for number, test in enumerate(task.runs if task.checker else (), 1):
                judgement = compare(test, test.stdout)
                if not judgement.accepted:
                    raise TaskError(
                        f"The task's checker must return True for the expected output of test "
                        f"{number}, and gave: {judgement.said}"
                    )
    except (Broken, BudgetExceeded):
        raise TaskError("The task's own code crashes or runs out of time.") from None


def judge(task: CodeTask, response: str, interpreter: Interpreter, caps: Caps) -> Verdict:
    """Pass only if every run does. Each has a new process, which never sees the expected output."""
    source = program_of(response, task)
    if not source.strip():
        return Verdict.fail("no_answer", "Give the program in a Python code block.")
    with _comparison(task, interpreter, caps) as compare:
        for number, test in enumerate(task.runs, 1):
            which = f"Test {number}, with the input {_shown(test.stdin)},"
            output = _output_of(task.preamble, source, test, which, interpreter, caps)
            if isinstance(output, Verdict):
                return output
            try:
                accepted = compare(test, output).accepted
            except Broken:
                return Verdict.fail("mismatch", f"{which} printed what the checker cannot read.")
            if not accepted:
                wanted = f" It should print {_shown(test.stdout)}." * task.show_assertions
                return Verdict.fail("mismatch", f"{which} printed {_shown(output)}.{wanted}")
    return Verdict.passed()


def same_output(output: str, expected: str, tolerance: float | None = None) -> bool:
    """Whether two outputs have the same words, however they are spaced."""
    given, wanted = output.split(), expected.split()
    if given == wanted:
        return True
    if tolerance is None or len(given) != len(wanted):
        return False
    return all(a == b or _is_close(a, b, tolerance) for a, b in zip(given, wanted, strict=True))


def _is_close(given: str, wanted: str, tolerance: float) -> bool:
    if not (_REAL_NUMBER.fullmatch(given) and _REAL_NUMBER.fullmatch(wanted)):
        return False
    # A relative error would let a large count be off by one.
    if _WHOLE_NUMBER.fullmatch(given) and _WHOLE_NUMBER.fullmatch(wanted):
        return False
    error = abs(float(given) - float(wanted))
    return math.isfinite(error) and error <= tolerance * max(1, abs(float(wanted)))


def _output_of(
    preamble: str, source: str, test: Run, which: str, interpreter: Interpreter, caps: Caps
) -> str | Verdict:
    arguments = [preamble, source, test.stdin]
    with tempfile.TemporaryFile() as output:
        with interpreter.start("program", arguments, caps, output=output.fileno()) as job:
            try:
                reply = job.channel.receive()
            except Broken:
                ending = job.explain_end()
                # `os._exit(0)` is a common way to skip the interpreter's slow clean-up.
                if job.end()[0] != 0:
                    return Verdict.fail("crashed", f"{which} did not finish. {ending}")
                reply = ("returned",)
        match reply:
            case ("raised", "SyntaxError" | "IndentationError" | "TabError", str(text)):
                return Verdict.fail("compile_error", text)
            case ("raised", "MemoryError", _):
                return Verdict.timeout("memory_limit", f"{which} ran out of memory.")
            case ("raised", _, text):
                return Verdict.fail("runtime_error", f"{which} raised:\n{text}")
        output.seek(0)
        printed = output.read().decode(errors="replace")
    if len(printed) > 2 * MAX_STREAM_CHARS:
        return Verdict.fail("mismatch", f"{which} printed far too much.")
    return printed


@contextmanager
def _comparison(
    task: CodeTask, interpreter: Interpreter, caps: Caps
) -> Iterator[Callable[[Run, str], _Judgement]]:
    """What judges an output: the task's checker, in a process of its own, or `same_output`."""
    if not task.checker:
        yield lambda test, output: _Judgement(same_output(output, test.stdout, task.tolerance))
        return
    with interpreter.start("function", ["", task.checker, "check"], caps) as checker:
        loaded = checker.channel.receive()
        if loaded != ("returned", True):
            cause = loaded[2] if loaded[0] == "raised" else "it defines no `check`"
            raise TaskError(f"The task's checker cannot be loaded: {cause}")

        def compare(test: Run, output: str) -> _Judgement:
            checker.channel.send((test.stdin, test.stdout, output), {})
            outcome, *_, said = checker.channel.receive()
            # A checker that chokes on an output has refused it.
            return _Judgement(outcome == "returned" and said is True, str(said))

        yield compare


def _shown(text: str) -> str:
    return repr(text[:_SHOWN_CHARS]) + " ..." * (len(text) > _SHOWN_CHARS)
