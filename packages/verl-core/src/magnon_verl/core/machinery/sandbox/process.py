"""Runs commands in the sandbox, under limits."""

import os
import select
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from magnon_verl.core.machinery import faults
from magnon_verl.core.machinery.processes import Usage
from magnon_verl.core.machinery.sandbox import backends, endings, kernel
from magnon_verl.core.machinery.sandbox.backends import Stream
from magnon_verl.core.machinery.sandbox.running import Process
from magnon_verl.core.protocol.errors import InfrastructureError
from magnon_verl.core.protocol.reward import Budget

__all__ = ["Limits", "Process", "Result", "python_paths", "run", "spawn"]

Exceeded = Literal["cpu_limit", "memory_limit", "process_limit", "output_limit", "wall_limit"]

_POLL_S = 0.025
_MAX_THREADS = 512


@dataclass(frozen=True)
class Limits:
    """Caps on one command and its children. With `processes=1` it cannot fork at all."""

    cpu_s: float = 60.0
    memory_mb: int = 2048
    processes: int = 32
    output_bytes: int = 2**20
    file_bytes: int = 2**28
    wall_s: float | None = None
    """By default, the wall limit that goes with `cpu_s`."""

    def exceeded_by(self, usage: Usage) -> Exceeded | None:
        """The first cap that this usage is over."""
        if usage.cpu_s > self.cpu_s:
            return "cpu_limit"
        if usage.memory_mb > self.memory_mb:
            return "memory_limit"
        # One more than the cap: bubblewrap itself is in the tree.
        if usage.processes > self.processes + 1 or usage.threads > _MAX_THREADS:
            return "process_limit"
        return None


@dataclass(frozen=True)
class Result:
    """How a command ended. If a signal ended it, `returncode` is 128 plus the signal's number."""

    returncode: int
    stdout: bytes
    stderr: bytes
    cpu_s: float
    exceeded: Exceeded | None
    """The limit for which it was killed. The names serve as verdict reasons."""

    @property
    def ok(self) -> bool:
        """Whether it ended by itself with status 0."""
        return self.returncode == 0 and self.exceeded is None

    @property
    def output(self) -> str:
        """Both streams as text."""
        return (self.stdout + self.stderr).decode(errors="replace")


def python_paths() -> list[Path]:
    """What `sys.executable` must be able to read, installed libraries included."""
    executable = Path(sys.executable)
    found = {executable.parent, executable.resolve().parent, Path(sys.prefix, "pyvenv.cfg")}
    found |= {Path(sys.base_prefix, "lib"), Path(sys.base_prefix, "bin")}
    found |= {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}
    while executable.is_symlink():
        executable = Path(os.path.normpath(executable.parent / executable.readlink()))
        found.add(executable.parent)
    return sorted(path for path in found if path.exists())


def spawn(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    read: Sequence[Path] = (),
    write: Sequence[Path] = (),
    env: Mapping[str, str] | None = None,
    stdin: Stream = subprocess.PIPE,
    stdout: Stream = subprocess.PIPE,
    stderr: Stream = subprocess.DEVNULL,
    pass_fds: Sequence[int] = (),
    limits: Limits | None = None,
) -> Process:
    """Start a long-lived command, with unbuffered pipes.

    It can write to `cwd` (unless that is in `read`) and `write`, and read `read` and the system's
    programs and libraries, all at their own paths. It inherits no environment variable. Of
    `limits`, only `file_bytes` and `processes=1` apply here: in a worker, the pool watches CPU
    time and memory; elsewhere, check `Process.usage`.
    """
    limits = limits or Limits()
    # bubblewrap would report this as the command's own failure.
    if os.path.isabs(argv[0]) and not os.access(argv[0], os.X_OK):
        raise InfrastructureError(f"{argv[0]} is missing or not executable.", "missing_tool")
    backend = backends.backend()
    status_in, status_out = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    status = open(status_in, "rb", buffering=0)  # noqa: SIM115
    launch = backends.Launch(
        argv=[str(part) for part in argv],
        cwd=cwd,
        read=read,
        write=write if cwd in read else (cwd, *write),
        env={"PATH": "/usr/bin:/bin", "HOME": str(cwd), "TMPDIR": str(cwd), "LANG": "C.UTF-8"}
        | dict(env or {}),
        streams=(stdin, stdout, stderr),
        pass_fds=pass_fds,
        may_fork=limits.processes > 1,
        file_bytes=limits.file_bytes,
        status_fd=status_out,
    )
    try:
        popen = backends.start(backend, launch)
    except (OSError, subprocess.SubprocessError) as error:
        status.close()
        raise InfrastructureError(f"Cannot start {argv[0]} in the sandbox: {error}") from error
    finally:
        os.close(status_out)
    if backend != "bubblewrap":
        status.close()
    reporting = None if status.closed else status
    return Process(popen, os.path.basename(argv[0]), reporting, limits.memory_mb)


def run(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    read: Sequence[Path] = (),
    write: Sequence[Path] = (),
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    pass_fds: Sequence[int] = (),
    limits: Limits | None = None,
    compiler: bool = False,
) -> Result:
    """Run a command to its end, or to a limit, confined as by `spawn`. Nothing outlives it.

    Raises `InfrastructureError` if it is killed from outside or has no room on the disk. Set
    `compiler` for a command that translates an answer and does not run it: its own word is then
    taken that one of its passes was killed, or that the disk is full.
    """
    limits = limits or Limits()
    with spawn(
        argv,
        cwd=cwd,
        read=read,
        write=write,
        env=env,
        stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        pass_fds=pass_fds,
        limits=limits,
    ) as process:
        stdout, stderr, exceeded, cpu_s = _attend(process, stdin, limits)
        returncode = process.kill()
    if process.fault:
        raise process.fault
    if process.never_ran and not stderr.startswith(b"bwrap: execvp"):
        said = stderr.decode(errors="replace").strip()
        raise faults.report(f"Cannot start {argv[0]} in the sandbox: {said}", "infrastructure")
    if process.bloated:
        exceeded = exceeded or "memory_limit"
    if returncode and not exceeded:
        endings.check_passes(os.path.basename(argv[0]), stderr, compiler)
    filled = cwd not in read and endings.filled_the_disk(cwd, stderr, compiler)
    if filled or returncode == 128 + signal.SIGXFSZ:
        exceeded = exceeded or "output_limit"
    return Result(returncode, stdout, stderr, max(cpu_s, process.cpu_s), exceeded)


def _attend(
    process: Process, stdin: bytes, limits: Limits
) -> tuple[bytes, bytes, Exceeded | None, float]:
    assert process.stdout
    assert process.stderr
    output = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    unsent = memoryview(stdin)
    ended = kernel.open_process(process.pid)
    poller = select.poll()
    for descriptor in (*output, ended):
        poller.register(descriptor, select.POLLIN)
    if process.stdin:
        os.set_blocking(process.stdin.fileno(), False)
        poller.register(process.stdin, select.POLLOUT)
    next_check = time.monotonic() + _POLL_S
    wall_s = limits.wall_s or Budget(limits.cpu_s).wall_s
    waited_s = 0.0
    exceeded: Exceeded | None = None
    cpu_s = 0.0
    try:
        while not exceeded:
            ready = [descriptor for descriptor, _ in poller.poll(_POLL_S * 1000)]
            if ready == [ended]:
                break
            for descriptor in ready:
                if descriptor in output:
                    if chunk := os.read(descriptor, 2**16):
                        output[descriptor] += chunk
                    else:
                        poller.unregister(descriptor)
                elif descriptor != ended and process.stdin:
                    try:
                        unsent = unsent[os.write(descriptor, unsent[: 2**16]) :]
                    except BrokenPipeError:
                        unsent = unsent[:0]
                    if not unsent:
                        poller.unregister(descriptor)
                        process.stdin.close()
            if sum(map(len, output.values())) > limits.output_bytes:
                exceeded = "output_limit"
            elif (now := time.monotonic()) >= next_check:
                usage = process.poll_usage()
                cpu_s = usage.cpu_s
                # The backstop is for a command that waits, not for one in the queue for a core.
                if limits.wall_s or not usage.runnable:
                    waited_s += min(now - next_check + _POLL_S, 1)
                next_check = now + _POLL_S
                exceeded = "wall_limit" if waited_s > wall_s else limits.exceeded_by(usage)
    finally:
        os.close(ended)
    stdout, stderr = (bytes(text[: limits.output_bytes]) for text in output.values())
    return stdout, stderr, exceeded, cpu_s
