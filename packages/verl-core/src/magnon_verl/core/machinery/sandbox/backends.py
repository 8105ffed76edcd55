"""Chooses a sandbox back end, and starts a command under it."""

import os
import resource
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Literal

from magnon_verl.core.machinery.sandbox import kernel
from magnon_verl.core.machinery.toolchain import Tool
from magnon_verl.core.protocol.errors import InfrastructureError

Backend = Literal["bubblewrap", "landlock", "none"]
Stream = int | IO[bytes]

SETTING = "MAGNON_VERL_SANDBOX"
BUBBLEWRAP = Tool("bubblewrap", ("bubblewrap=0.11.1=h008f793_0",), ("bwrap",))


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A command and all that it may touch."""

    argv: Sequence[str]
    cwd: Path
    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    env: Mapping[str, str]
    streams: tuple[Stream, Stream, Stream]
    pass_fds: Sequence[int] = ()
    may_fork: bool = True
    file_bytes: int = 2**20
    status_fd: int | None = None
    """Where bubblewrap writes the command's process id, and its exit status if it ever ran."""


def backend() -> Backend:
    """The back end in use: the one that `MAGNON_VERL_SANDBOX` names, or the best that works."""
    return _choose(os.environ.get(SETTING) or "auto")


@cache
def _choose(wanted: str) -> Backend:
    if wanted == "none":
        return "none"
    if wanted not in ("auto", "bubblewrap", "landlock"):
        raise InfrastructureError(
            f"{SETTING} is {wanted!r}; use auto, bubblewrap, landlock or none.", "no_sandbox"
        )
    causes = []
    for name in ("bubblewrap", "landlock"):
        if wanted in ("auto", name):
            if (cause := problem_with(name)) is None:
                return name
            causes.append(f"{name}: {cause}")
    raise InfrastructureError(
        f"No sandbox works here ({'; '.join(causes)}). Enable user namespaces or Landlock. To run "
        f"model output unconfined, set {SETTING}=none.",
        "no_sandbox",
    )


def problem_with(name: Backend) -> str | None:
    """Why a back end cannot be used on this machine, or None if it can."""
    streams = (subprocess.DEVNULL, subprocess.DEVNULL, subprocess.PIPE)
    try:
        process = start(name, Launch(argv=["/bin/true"], cwd=Path("/"), env={}, streams=streams))
    except (OSError, subprocess.SubprocessError, InfrastructureError) as error:
        return str(error)
    complaint = process.communicate()[1].decode(errors="replace").strip()
    return (complaint or f"exit status {process.returncode}") if process.returncode else None


def start(name: Backend, launch: Launch) -> "subprocess.Popen[bytes]":
    """Start the command as the leader of a new session, which none of its children can leave."""
    if name == "bubblewrap":
        return _start_in_bubblewrap(launch)
    ruleset = kernel.landlock_ruleset(launch.read, launch.write) if name == "landlock" else None
    program = kernel.seccomp_program(
        may_fork=launch.may_fork, may_signal=kernel.landlock_abi() >= 6
    )

    def confine() -> None:
        _limit(0, launch)
        kernel.die_with_parent()
        if ruleset is not None:
            kernel.enter(ruleset, program)

    try:
        return _popen(launch, launch.argv, launch.pass_fds, preexec_fn=confine)
    finally:
        if ruleset is not None:
            os.close(ruleset)


def _start_in_bubblewrap(launch: Launch) -> "subprocess.Popen[bytes]":
    argv = [str(BUBBLEWRAP.path("bwrap")), "--unshare-all", "--cap-drop", "ALL"]
    # As process 1 the command is bubblewrap's own child, so its CPU time is reported.
    argv += ["--as-pid-1", "--die-with-parent", "--proc", "/proc"]
    passed = list(launch.pass_fds)
    if launch.status_fd is not None:
        argv += ["--json-status-fd", str(launch.status_fd)]
        passed.append(launch.status_fd)
    for path in kernel.SYSTEM_PATHS:
        if os.path.islink(path):
            argv += ["--symlink", os.readlink(path), path]
        else:
            argv += ["--ro-bind-try", path, path]
    for device in kernel.DEVICES:
        argv += ["--dev-bind", device, device]
    mounts = dict.fromkeys(launch.read, "--ro-bind-try") | dict.fromkeys(launch.write, "--bind")
    # A tool under a symbolic link may look for its files by either name.
    mounts = {Path(os.path.realpath(folder)): how for folder, how in mounts.items()} | mounts
    for folder in sorted(mounts):
        if not any(folder.is_relative_to(path) for path in kernel.SYSTEM_PATHS):
            argv += [mounts[folder], str(folder), str(folder)]
    argv += ["--remount-ro", "/proc", "--remount-ro", "/", "--chdir", str(launch.cwd)]
    program = kernel.seccomp_program(may_fork=launch.may_fork, may_signal=True)
    (filter_in, filter_out), (gate_in, gate_out) = os.pipe(), os.pipe()
    try:
        os.write(filter_out, program)
        # bubblewrap reads `--args` to its end before it forks, so its child inherits the limits.
        argv += ["--args", str(gate_in), "--seccomp", str(filter_in), "--", *launch.argv]
        process = _popen(launch, argv, (*passed, filter_in, gate_in))
        _limit(process.pid, launch)
        return process
    finally:
        for descriptor in (filter_in, filter_out, gate_in, gate_out):
            os.close(descriptor)


def _limit(pid: int, launch: Launch) -> None:
    kernel.set_limit(pid, resource.RLIMIT_CORE, 0)
    ceiling = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    size = launch.file_bytes if ceiling < 0 else min(ceiling, launch.file_bytes)
    kernel.set_limit(pid, resource.RLIMIT_FSIZE, size)


def _popen(
    launch: Launch,
    argv: Sequence[str],
    pass_fds: Sequence[int],
    preexec_fn: Callable[[], None] | None = None,
) -> "subprocess.Popen[bytes]":
    stdin, stdout, stderr = launch.streams
    # The command inherits the mask. A simulator that caught SIGTERM would end as if it were done.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        return subprocess.Popen(
            argv,
            bufsize=0,
            cwd=launch.cwd,
            env=launch.env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=pass_fds,
            start_new_session=True,
            preexec_fn=preexec_fn,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
