"""Keeps what the machine does to a verifier out of the verdict on an answer.

Code that sees the machine interfere calls `report`, or `suspect` if an answer could have faked
what it saw. `undisturbed` runs a verifier, and repeats any attempt during which either was called.
"""

import errno
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import tenacity

from magnon_verl.core.machinery import meter
from magnon_verl.core.machinery.retries import failure_of
from magnon_verl.core.protocol.errors import InfrastructureError, TaskError

T = TypeVar("T")

_SHORTAGES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "disk_full"),
    **dict.fromkeys((errno.EIO, errno.EROFS, errno.ESTALE, errno.ENFILE), "infrastructure"),
}
# With less room than this no tool works, and with less than that a compiler may not.
_NO_ROOM_BYTES, _LITTLE_ROOM_BYTES = 2**20, 2**26
_NO_ROOM_FILES = 32


class MachineFault(InfrastructureError):
    """The machine broke off a verifier's work, in a way that may well pass."""


@dataclass(frozen=True)
class Attempt(Generic[T]):
    """What a verifier gave. With `doubt`, the machine may have had a part, so do not keep it."""

    result: T
    doubt: str | None = None


@dataclass
class _Evidence:
    fault: MachineFault | None = None
    doubt: str | None = None


_evidence = _Evidence()
_inspections: list[Callable[[], None]] = []
_oom_kills: int | None = None


def report(message: str, reason: str) -> MachineFault:
    """Void the current attempt, even if the exception that this returns is never raised."""
    fault = MachineFault(message, reason)
    _evidence.fault = _evidence.fault or fault
    return fault


def suspect(doubt: str) -> None:
    """Have the current attempt repeated, unless it is a pass. It never becomes an `error`."""
    _evidence.doubt = doubt


def disk_full(folder: str | Path) -> MachineFault:
    """`report`, for a temporary folder without room."""
    message = f"The disk that holds {folder} is full. Free some space, or set TMPDIR to another."
    return report(message, "disk_full")


def raise_if_shortage(error: BaseException) -> None:
    """Raise a `MachineFault` for an exception of a verifier's own that says the disk has failed."""
    if isinstance(error, OSError) and error.errno in _SHORTAGES:
        where = error.filename or tempfile.gettempdir()
        raise report(f"Cannot use {where}: {error.strerror}.", _SHORTAGES[error.errno]) from None


def watch_children(inspect: Callable[[], None]) -> None:
    """Say that this process runs tools. `inspect` looks them over when an attempt has failed."""
    global _oom_kills
    if inspect not in _inspections:
        _inspections.append(inspect)
        _oom_kills = _count_oom_kills()


def undisturbed(
    verify: Callable[[], T], is_pass: Callable[[T], bool], reset: Callable[[], None] = lambda: None
) -> Attempt[T]:
    """Run a verifier until the machine leaves it alone. `reset` is called after a spoilt attempt.

    A `MachineFault` gets three attempts, and then is raised. Any other `InfrastructureError`, and a
    doubt, get two. Each attempt has the whole budget.
    """
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(InfrastructureError)
        | tenacity.retry_if_result(lambda attempt: attempt.doubt is not None),
        stop=lambda state: state.attempt_number >= (3 if _is_machine_fault(state) else 2),
        wait=lambda state: 0.1 * state.attempt_number**2 * _is_machine_fault(state),
        after=lambda _: reset(),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    return retrying(_attempt, verify, is_pass)


def _is_machine_fault(state: tenacity.RetryCallState) -> bool:
    return isinstance(failure_of(state), MachineFault)


def _attempt(verify: Callable[[], T], is_pass: Callable[[T], bool]) -> Attempt[T]:
    _evidence.fault = _evidence.doubt = None
    meter.restart()
    try:
        result = verify()
    except (TaskError, InfrastructureError) as error:
        _inspect_machine()
        if _evidence.fault:
            raise _evidence.fault from None
        if _evidence.doubt and isinstance(error, TaskError):
            raise InfrastructureError(f"{error} {_evidence.doubt}", error.reason) from None
        raise
    passed = is_pass(result)
    if not passed:
        _inspect_machine()
    # Even a pass: a testbench must not be paid for a fault that it found in a killed simulation.
    if _evidence.fault:
        raise _evidence.fault
    return Attempt(result, None if passed else _evidence.doubt)


def _inspect_machine() -> None:
    global _oom_kills
    if not _inspections:
        return
    for inspect in _inspections:
        inspect()
    # The answer's own files are gone by now.
    folder = tempfile.gettempdir()
    free_bytes, free_files = free_space(folder)
    if free_bytes < _NO_ROOM_BYTES or free_files < _NO_ROOM_FILES:
        disk_full(folder)
    elif free_bytes < _LITTLE_ROOM_BYTES:
        suspect(f"The disk that holds {folder} is nearly full.")
    before, _oom_kills = _oom_kills, _count_oom_kills()
    if before != _oom_kills:
        suspect("The kernel has killed a process for lack of memory.")


def free_space(folder: str | Path) -> tuple[float, float]:
    """The bytes, and the number of files, that a folder has room for."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        return 0, 0
    # Some file systems do not count one or the other, and root may use the reserve.
    blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail
    unknown = float("inf")
    return (
        blocks * disk.f_frsize if disk.f_blocks else unknown,
        disk.f_favail if disk.f_files else unknown,
    )


def _count_oom_kills() -> int | None:
    with suppress(OSError):
        if found := re.search(rb"\noom_kill (\d+)", Path("/proc/vmstat").read_bytes()):
            return int(found[1])
    return None
