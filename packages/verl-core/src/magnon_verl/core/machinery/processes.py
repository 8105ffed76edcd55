"""Measures and ends a process together with everything that it started. Standard library only."""

import contextlib
import os
import signal
import time
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM)
"""What the kernel, a scheduler or a person ends a process with. The sandbox lets none be sent."""

_SCAN_SHARE, _LONGEST_PAUSE_S = 0.02, 0.2
_TICKS = os.sysconf("SC_CLK_TCK")
_PAGE_MB = os.sysconf("SC_PAGE_SIZE") / 2**20


@dataclass(frozen=True)
class Usage:
    """Totals over a process tree. CPU time includes children that have been waited for."""

    cpu_s: float
    memory_mb: float
    processes: int
    threads: int
    runnable: bool = False
    """Whether any of it, other than the caller, is on a core or is waiting for one."""


class _Stat(NamedTuple):
    parent: int
    session: int
    ticks: int
    threads: int
    pages: int
    zombie: bool
    runnable: bool


class ProcessTree:
    """A process, its descendants and, if it leads a session, that session's orphans."""

    _last_listing: ClassVar[dict[int, int]] = {}

    def __init__(self, root: int) -> None:
        self.root = root
        # Not every kernel lists a process's children, so /proc is scanned. A stranger never
        # joins the tree, and is remembered by its inode, which a reused id does not share.
        # All that was there before the root is a stranger.
        earlier = ProcessTree._last_listing
        self._strangers = {} if root in earlier else earlier
        self._known: list[int] = []
        self._next_scan = 0.0

    def usage(self) -> Usage:
        """What the tree uses now."""
        return _total(self._members())

    def poll(self) -> Usage:
        """`usage`, for a loop. Where /proc is long, a new process may be seen a little late."""
        if time.monotonic() < self._next_scan:
            return _total({pid: stat for pid in self._known if (stat := _read_stat(pid))})
        started = time.thread_time()
        usage = self.usage()
        pause_s = min((time.thread_time() - started) / _SCAN_SHARE, _LONGEST_PAUSE_S)
        self._next_scan = time.monotonic() + pause_s
        return usage

    def kill_descendants(self) -> bool:
        """Send SIGKILL to all but the root. False if none was alive."""
        alive = [
            pid
            for pid, member in self._members().items()
            if pid != self.root and not (member.zombie and member.threads <= 1)
        ]
        for pid in alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return bool(alive)

    def _members(self) -> dict[int, _Stat]:
        with os.scandir("/proc") as entries:
            present = {int(e.name): e.inode() for e in entries if e.name[0].isdigit()}
        ProcessTree._last_listing = present
        strangers = dict(self._strangers.items() & present.items())
        # Parents first: a child that is reaped during the scan is then never counted twice.
        unknown = sorted(present.keys() - strangers.keys())
        stats = {pid: stat for pid in unknown if (stat := _read_stat(pid))}
        members = {pid: stat for pid, stat in stats.items() if self.root in (pid, stat.session)}
        while joined := {
            pid: stat
            for pid, stat in stats.items()
            if pid not in members and stat.parent in members
        }:
            members.update(joined)
        # A process whose parent vanished during the scan may be ours: look at it again next time.
        for pid, stat in stats.items():
            if pid not in members and (stat.parent == 0 or stat.parent in strangers):
                strangers[pid] = present[pid]
        self._strangers, self._known = strangers, sorted(members)
        return members


def ending_signal(pid: int) -> int | None:
    """The signal of which a process is dying, 0 if it is not, or None if it is gone."""
    fields = _stat_fields(pid)
    if not fields:
        return None
    stopped = fields[0] in (b"T", b"t")
    return 0 if stopped or len(fields) < 50 else int(fields[49]) & 0x7F


def _total(members: dict[int, _Stat]) -> Usage:
    stats, me = members.values(), os.getpid()
    return Usage(
        cpu_s=sum(stat.ticks for stat in stats) / _TICKS,
        memory_mb=sum(stat.pages for stat in stats) * _PAGE_MB,
        processes=len(stats),
        threads=sum(stat.threads for stat in stats),
        runnable=any(stat.runnable for pid, stat in members.items() if pid != me),
    )


def _stat_fields(pid: int) -> list[bytes]:
    try:
        descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            return os.read(descriptor, 2048).rpartition(b")")[2].split()
        finally:
            os.close(descriptor)
    except OSError:
        return []


def _read_stat(pid: int) -> _Stat | None:
    fields = _stat_fields(pid)
    if len(fields) < 22:
        return None
    return _Stat(
        parent=int(fields[1]),
        session=int(fields[3]),
        ticks=sum(map(int, fields[11:15])),
        threads=int(fields[17]),
        pages=int(fields[21]),
        zombie=fields[0] in (b"Z", b"X"),
        runnable=fields[0] == b"R",
    )
