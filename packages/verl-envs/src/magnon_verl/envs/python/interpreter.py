"""Starts confined Python processes: forks of a warm one, or new ones where Landlock is missing."""

import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from magnon_verl.core import BudgetExceeded, InfrastructureError
from magnon_verl.core.files import remove_tree
from magnon_verl.core.native import kernel, sandbox, unmetered
from magnon_verl.envs.python.inside.wire import Broken, Channel

_INSIDE = Path(__file__).resolve().with_name("inside")
_BOOT = "import sys; sys.path.insert(0, sys.argv.pop(1)); import inside.server as s; s.main()"
_VARIABLES = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_FILE_BYTES = 2**24
_PATIENCE_S = 120
_OUT_OF_TIME = 128 + signal.SIGPROF


@dataclass(frozen=True)
class Caps:
    """What one process may use."""

    cpu_s: float
    memory_mb: int
    wall_s: float


@dataclass(frozen=True)
class Job:
    """A running process."""

    channel: Channel
    caps: Caps
    end: Callable[[], tuple[int, float]]
    """Kills it, and gives its exit status and CPU time."""

    def explain_end(self) -> str:
        """Why it stopped talking. Raises `BudgetExceeded` if it ran out of CPU time."""
        status, cpu_s = self.end()
        if status == _OUT_OF_TIME or cpu_s > self.caps.cpu_s:
            raise BudgetExceeded(f"The code used over {self.caps.cpu_s:g} s of CPU time.")
        if status > 128 and status != 128 + signal.SIGKILL:
            return f"The program was killed by signal {status - 128}."
        return "The program exited before it had finished."


class Interpreter:
    """Runs jobs that see the standard library, `libraries` and an empty folder of their own."""

    def __init__(self, libraries: Sequence[str] = (), *, forking: bool | None = None) -> None:
        confinable = kernel.landlock_abi() > 0 and sandbox.backend() != "none"
        self._forking = confinable if forking is None else forking
        self._home = tempfile.TemporaryDirectory(prefix="magnon-verl-python-")
        self._jobs, self._links = (Path(self._home.name).resolve() / n for n in ("jobs", "lib"))
        self._jobs.mkdir()
        self._links.mkdir()
        # Not all of site-packages: it may hold this package's generators, or a benchmark.
        installed = {Path(sysconfig.get_path(name)) for name in ("purelib", "platlib")}
        self._readable = [self._links, *(set(sandbox.python_paths()) - installed)]
        for path in map(_locate, libraries):
            (self._links / path.name).symlink_to(path)
            self._readable += [path, *path.parent.glob(f"{path.stem}.libs")]
        self._server: tuple[sandbox.Process, socket.socket] | None = None
        self._checker: tuple[object, Job, ExitStack] | None = None

    @contextmanager
    def start(
        self,
        role: str,
        arguments: Sequence[object],
        caps: Caps,
        *,
        output: int | None = None,
    ) -> Iterator[Job]:
        """Run a function of `inside.roles`. Waiting past `caps.wall_s` raises `BudgetExceeded`."""
        with ExitStack() as stack:
            folder = Path(tempfile.mkdtemp(dir=self._jobs))
            stack.callback(remove_tree, folder)
            if output is None:
                output = stack.enter_context(open(os.devnull, "wb")).fileno()
            ours, theirs = socket.socketpair()
            stack.enter_context(ours)
            with theirs:
                descriptors = [theirs.fileno(), output]
                launch = self._fork if self._forking else partial(self._spawn_for, folder)
                end = cache(launch(descriptors))
            stack.callback(end)
            channel = Channel(ours, time.monotonic() + caps.wall_s)
            try:
                try:
                    channel.send(str(folder), caps.cpu_s, caps.memory_mb, role, list(arguments))
                    channel.receive()
                except Broken:
                    raise InfrastructureError("Python did not start in the sandbox.") from None
                yield Job(channel, caps, end)
            except TimeoutError:
                message = f"The code was still waiting after {caps.wall_s:g} s."
                raise BudgetExceeded(message, "wall_limit") from None

    def check(self, source: str, name: str, seed: int, caps: Caps, answer: socket.socket) -> Any:
        """The report of `inside.roles.check`. Answers in a row to one task share its process."""
        wanted = (source, name, seed, caps)
        if self._checker and self._checker[0] != wanted:
            self._stop_checker()
        if self._checker is None:
            stack = ExitStack()
            job = stack.enter_context(self.start("check", [source, name, seed, caps.cpu_s], caps))
            self._checker = wanted, job, stack
        (_, job, stack), self._checker = self._checker, None
        with stack:
            job.channel.deadline = time.monotonic() + caps.wall_s
            try:
                socket.send_fds(job.channel.connection, [b"."], [answer.fileno()])
            except ConnectionError:
                raise InfrastructureError("The process that runs the tests has ended.") from None
            try:
                report, used_s = job.channel.receive()
            except Broken:
                job.explain_end()
                raise
            # A process that has done much may have much left over from earlier answers.
            if used_s < 1:
                self._checker = wanted, job, stack.pop_all()
        return report

    def close(self) -> None:
        """End the warm processes."""
        self._stop_checker()
        self._stop_server()
        self._home.cleanup()

    def _spawn_for(self, folder: Path, descriptors: list[int]) -> Callable[[], tuple[int, float]]:
        process = self._spawn({"descriptors": descriptors}, folder, descriptors, processes=1)

        def end() -> tuple[int, float]:
            # Measured first: killing bubblewrap loses its child's status and CPU time.
            cpu_s = process.usage().cpu_s
            return process.kill(), max(cpu_s, process.cpu_s)

        return end

    def _fork(self, descriptors: list[int]) -> Callable[[], tuple[int, float]]:
        if self._server is None or not self._server[0].alive():
            with unmetered():
                self._start_server()
        child, (handle,) = self._ask(b"fork", descriptors)
        parent = self._server

        def end() -> tuple[int, float]:
            sandbox.note_if_killed("The Python interpreter", handle)
            with suppress(ProcessLookupError):
                kernel.kill_process(handle)
            os.close(handle)
            if self._server is not parent:
                return 128 + signal.SIGKILL, 0.0
            return int(self._ask(child, [])[0]), 0.0

        return end

    def _ask(self, request: bytes, descriptors: list[int]) -> tuple[bytes, list[int]]:
        reply: bytes = b""
        handles: list[int] = []
        if self._server:
            with suppress(OSError):
                socket.send_fds(self._server[1], [request], descriptors)
                reply, handles, _, _ = socket.recv_fds(self._server[1], 32, 1)
        if not reply:
            self._stop_server()
            raise InfrastructureError("The warm Python process in the sandbox has ended.")
        return reply, handles

    def _start_server(self) -> None:
        self._stop_server()
        ours, theirs = socket.socketpair()
        ours.settimeout(_PATIENCE_S)
        with theirs:
            orders: dict[str, object] = {"control": theirs.fileno(), "kernel": kernel.__file__}
            orders["read"] = [str(path) for path in self._readable]
            self._server = self._spawn(orders, self._jobs, [theirs.fileno()], processes=8), ours

    def _stop_checker(self) -> None:
        if self._checker:
            (_, _, stack), self._checker = self._checker, None
            stack.close()

    def _stop_server(self) -> None:
        if self._server:
            (process, control), self._server = self._server, None
            process.kill()
            control.close()

    def _spawn(
        self, orders: dict[str, object], folder: Path, descriptors: list[int], processes: int
    ) -> sandbox.Process:
        given = json.dumps({**orders, "libraries": str(self._links)})
        return sandbox.spawn(
            [sys.executable, "-SPBu", "-c", _BOOT, _INSIDE.parent, given],
            cwd=folder,
            read=[*self._readable, _INSIDE.parent, Path(kernel.__file__)],
            env=_VARIABLES,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            limits=sandbox.Limits(processes=processes, file_bytes=_FILE_BYTES),
        )


@cache
def shared_interpreter(libraries: tuple[str, ...]) -> Interpreter:
    """This worker's interpreter. It ends with the worker."""
    return Interpreter(libraries)


def _locate(library: str) -> Path:
    spec = find_spec(library) if library.isidentifier() else None
    if spec is None or not spec.origin or not spec.has_location:
        raise InfrastructureError(
            f"The setting `libraries` names {library!r}, which is not installed.", "missing_tool"
        )
    origin = Path(spec.origin).resolve()
    return origin.parent if spec.submodule_search_locations else origin
