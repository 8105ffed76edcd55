"""Tells a command that the machine ended from one that failed by itself."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from magnon_verl.core.machinery import faults
from magnon_verl.core.machinery.processes import OUTSIDE_SIGNALS, ending_signal
from magnon_verl.core.machinery.sandbox import backends

# What dash, bash, iverilog, gcc and its collect2 say when a child of theirs was killed.
_PASS_KILLED = re.compile(
    rb"""^(?: Killed | Terminated | \S+:\ line\ \d+:.*\ Killed\b.* | Command\ signaled:\ .*
        | \S+:\ fatal\ error:\ (?:Killed\ signal\ .* | \S+\ terminated\ with\ signal\ 9\ .*)
    )$""",
    re.VERBOSE | re.MULTILINE,
)
_TAIL_BYTES = 2**13
_FULL_BYTES, _FULL_FILES = 2**17, 4
# What a command can expect to write. One that fills the disk with more is itself to blame.
_FAIR_BYTES, _FAIR_COMPILER_BYTES, _FAIR_FILES = 2**22, 2**26, 256


def killed_from_outside(what: str, number: int) -> faults.MachineFault | None:
    """Report that a signal ended a verifier's process, if it is one that answers cannot send."""
    if number not in OUTSIDE_SIGNALS:
        return None
    message = (
        f"{what} was killed from outside, by {signal.Signals(number).name}. The machine may be "
        "short of memory: use fewer workers."
    )
    if os.environ.get(backends.SETTING) == "none":  # unconfined code can kill itself
        faults.suspect(message)
        return None
    return faults.report(message, "killed")


def raise_if_killed(what: str, status: int) -> None:
    """For a reward that forks by itself: void the attempt if the machine killed the child.

    Args:
        what: The process, for the message, such as "The solver".
        status: Its wait status, as `os.waitpid` gives it.
    """
    if os.WIFSIGNALED(status) and (fault := killed_from_outside(what, os.WTERMSIG(status))):
        raise fault


def note_if_killed(what: str, handle: int) -> None:
    """As `raise_if_killed`, for a process that the caller is about to kill through its pidfd.

    It raises nothing, so that it can be called while cleaning up.
    """
    with suppress(OSError):
        found = re.search(rb"\nPid:\s+(\d+)", Path(f"/proc/self/fdinfo/{handle}").read_bytes())
        if found:
            killed_from_outside(what, ending_signal(int(found[1])) or 0)


def check_passes(program: str, stderr: bytes, compiler: bool) -> None:
    """Look at a failed command for a sign that one of its own children was killed."""
    last_words = stderr[-_TAIL_BYTES:]
    if compiler and _PASS_KILLED.search(last_words):
        if fault := killed_from_outside(f"A process under {program}", signal.SIGKILL):
            raise fault
    elif b"Killed" in last_words or b"Terminated" in last_words:
        faults.suspect(f"A process under {program} may have been killed.")


def filled_the_disk(folder: Path, complaint: bytes, compiler: bool) -> bool:
    """Whether a command took the disk's last room. Raises if there was too little to begin with."""
    free_bytes, free_files = faults.free_space(folder)
    # A compiler removes what it could not finish, and so only its words are left to go by.
    ran_out = free_bytes < _FULL_BYTES or (compiler and b"No space left on device" in complaint)
    if not ran_out and free_files >= _FULL_FILES:
        return False
    fair_bytes = _FAIR_COMPILER_BYTES if compiler else _FAIR_BYTES
    written_bytes, written_files = _written(folder, fair_bytes)
    if free_bytes + written_bytes < fair_bytes or free_files + written_files < _FAIR_FILES:
        raise faults.disk_full(folder.parent)
    return free_bytes < _FULL_BYTES or free_files < _FULL_FILES


def _written(folder: Path, enough_bytes: int) -> tuple[float, float]:
    """What is in a folder, counted only as far as it matters. What it hides counts as endless."""
    size = files = 0
    waiting = [os.fspath(folder)]
    try:
        while waiting and (size < enough_bytes or files < _FAIR_FILES):
            with os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    files += 1
                    size += 512 * entry.stat(follow_symlinks=False).st_blocks
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
    except OSError:
        return float("inf"), float("inf")
    return size, files
