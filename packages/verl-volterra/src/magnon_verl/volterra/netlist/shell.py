"""Keeps Yosys and ABC running in the sandbox, since starting them costs more than most jobs."""

import os
import select
import signal
import subprocess
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from magnon_verl.core import Budget, InfrastructureError
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.tools import YOSYS

_END = "volterra-end"
_POLL_S = 0.05
# Neither program gives back all of its memory, so each is replaced after this much work.
_MOST_JOBS, _MOST_SECONDS = 1000, 5.0
_per_thread = threading.local()


class Shell:
    """A program that reads commands from a pipe, and keeps its files in `folder`."""

    def __init__(self, program: str, arguments: Sequence[str], echo: str) -> None:
        self._argv = [str(YOSYS.path(program)), *arguments]
        self._echo = echo
        self._process: sandbox.Process | None = None
        self._jobs, self._seconds = 0, 0.0
        resources = ExitStack()
        self.folder: Path = resources.enter_context(sandbox.scratch())
        self._running = resources.enter_context(ExitStack())
        weakref.finalize(self, _close_if_owner, resources, os.getpid())

    def run(self, commands: Sequence[str], limits: sandbox.Limits) -> sandbox.Result:
        """Run commands. A program that ends or exceeds a limit is replaced on the next call."""
        process = self._ready()
        assert process.stdin
        started = time.monotonic()
        try:
            with suppress(BrokenPipeError):
                process.stdin.write("\n".join([*commands, f"{self._echo} {_END}\n"]).encode())
            result = _attend(process, limits)
        except BaseException:
            self._stop()
            raise
        self._jobs += 1
        self._seconds += time.monotonic() - started
        if not result.ok:
            self._stop()
        elif self._jobs >= _MOST_JOBS or self._seconds >= _MOST_SECONDS:
            # A program that is killed takes the record of its CPU time with it.
            process.stdin.close()
            _attend(process, limits)
            self._stop()
        if result.returncode == 128 + signal.SIGKILL and not result.exceeded:
            raise InfrastructureError(f"{Path(self._argv[0]).name} was killed from outside.")
        return result

    def _ready(self) -> sandbox.Process:
        if not (self._process and self._process.alive()):
            self._stop()
            process = sandbox.spawn(
                self._argv, cwd=self.folder, read=[YOSYS.prefix()], stderr=subprocess.STDOUT
            )
            self._process = self._running.enter_context(process)
        return self._process

    def _stop(self) -> None:
        self._running.close()
        self._process, self._jobs, self._seconds = None, 0, 0.0


def yosys() -> Shell:
    """This thread's Yosys."""
    # Only a heading makes Yosys flush its log.
    return _shared("yosys", ("-QT", "-s", "-"), "log -header Done.\nlog -nolog -stderr")


def abc() -> Shell:
    """This thread's ABC."""
    return _shared("yosys-abc", ("-s",), "echo")


def _shared(program: str, arguments: Sequence[str], echo: str) -> Shell:
    # A sandboxed process ends with the thread that started it, and a fork cannot share its pipes.
    shells: dict[str, Shell] = vars(_per_thread)
    key = f"{program} {os.getpid()}"
    if key not in shells or not shells[key].folder.exists():
        shells[key] = Shell(program, arguments, echo)
    return shells[key]


def _close_if_owner(resources: ExitStack, owner: int) -> None:
    if os.getpid() == owner:
        resources.close()


def _attend(process: sandbox.Process, limits: sandbox.Limits) -> sandbox.Result:
    """Read until the end marker, the program's end or a limit."""
    assert process.stdout
    poller = select.poll()
    poller.register(process.stdout, select.POLLIN)
    output = bytearray()
    started = checked = time.monotonic()
    cpu_before: float | None = None
    cpu_s = 0.0
    while not _has_ended(output):
        if poller.poll(_POLL_S * 1000):
            chunk = os.read(process.stdout.fileno(), 2**16)
            if not chunk:
                while process.alive():
                    time.sleep(0.001)
                return sandbox.Result(process.kill() or 1, bytes(output), b"", cpu_s, None)
            output += chunk
            del output[: -limits.output_bytes]
        now = time.monotonic()
        if now - checked < _POLL_S:
            continue
        # Measuring takes longer than a quick job does, so the count starts at the first check.
        checked, usage = now, process.usage()
        cpu_before = usage.cpu_s if cpu_before is None else cpu_before
        cpu_s = usage.cpu_s - cpu_before
        if cpu_s > limits.cpu_s:
            return sandbox.Result(process.kill(), bytes(output), b"", cpu_s, "cpu_limit")
        if usage.memory_mb > limits.memory_mb:
            return sandbox.Result(process.kill(), bytes(output), b"", cpu_s, "memory_limit")
        if now - started > Budget(limits.cpu_s).wall_s:
            return sandbox.Result(process.kill(), bytes(output), b"", cpu_s, "wall_limit")
    return sandbox.Result(0, bytes(output), b"", cpu_s, None)


def _has_ended(output: bytearray) -> bool:
    return any(line.strip() == _END.encode() for line in output[-100:].split(b"\n")[1:-1])
