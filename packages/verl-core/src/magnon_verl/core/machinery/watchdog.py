"""Holds a worker's calls to their budgets, from its keeper. Standard library only.

The worker shows what it is doing on a `Board` in shared memory, and the keeper looks at it now and
then. So a call costs no message for its meter, and the pool's process measures nothing.
"""

import mmap
import os
import struct
import time
from typing import NamedTuple

from magnon_verl.core.machinery.processes import ProcessTree

TICK_S = 0.05
# For what a call does off the meter: imports, downloads, preparing a task.
_PREPARATION_CPU_S, _PREPARATION_WALL_S, _PREPARATION_MEMORY = 900, 7200, 4


class Breach(NamedTuple):
    """A cap that a call went over. `reason` is a verdict's."""

    reason: str
    message: str


class Status(NamedTuple):
    """What a worker is doing."""

    call: int = 0
    """How many calls it has begun."""
    attempt: int = 0
    """Changes whenever the budget starts afresh."""
    busy: bool = False
    metered: bool = False
    switched_at: float = 0.0
    metered_before_s: float = 0.0
    cpu_s: float = 0.0
    memory_mb: float = 0.0
    wall_s: float = 0.0

    def metered_s(self, now: float) -> float:
        """For how long the meter has run, over all calls."""
        return self.metered_before_s + (now - self.switched_at if self.metered else 0)


_LAYOUT = struct.Struct("qq??ddddd")


class Board:
    """Make it before the fork. The worker writes to it, and the keeper reads."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _LAYOUT.size)

    def read(self) -> Status:
        """The worker's status."""
        return Status(*_LAYOUT.unpack(self._memory[:]))

    def begin_call(self, caps: tuple[float, float, float]) -> None:
        """A call starts, off the meter, with these caps on CPU time, memory and wall time."""
        last = self.read()
        self._show(Status(last.call + 1, last.attempt + 1, True, False, 0, 0, *caps))

    def end_call(self) -> None:
        """The worker is idle."""
        self._show(self.read()._replace(busy=False, metered=False))

    def restart(self) -> None:
        """The call gets its whole budget again."""
        last = self.read()
        self._show(last._replace(attempt=last.attempt + 1))

    def switch(self, metered: bool) -> None:
        """Start or stop the meter."""
        last, now = self.read(), time.monotonic()
        so_far = last.metered_s(now)
        self._show(last._replace(metered=metered, switched_at=now, metered_before_s=so_far))

    def _show(self, status: Status) -> None:
        self._memory[:] = _LAYOUT.pack(*status)


class _Reading(NamedTuple):
    at: float
    metered_s: float
    cpu_s: float


class Watchdog:
    """Measures the processes under this one. Call `check` every `TICK_S`."""

    def __init__(self) -> None:
        self._tree = ProcessTree(os.getpid())
        self._attempt = 0
        self._last: _Reading | None = None
        self._cpu_s = self._waited_s = self._other_cpu_s = self._other_s = 0.0

    def check(self, status: Status) -> Breach | None:
        """The cap that the current call is over. A call that is over within a tick is not read."""
        if not status.busy:
            return None
        if status.attempt != self._attempt:
            self._attempt, self._last = status.attempt, None
            self._cpu_s = self._waited_s = self._other_cpu_s = self._other_s = 0.0
            return None
        now = time.monotonic()
        usage = self._tree.poll()
        reading = _Reading(now, status.metered_s(now), usage.cpu_s - time.process_time())
        if self._last:
            self._charge(self._last, reading, usage.runnable)
        self._last = reading
        if status.metered:
            return self._over_budget(status, usage.memory_mb)
        if self._other_cpu_s > _PREPARATION_CPU_S or self._other_s > _PREPARATION_WALL_S:
            return Breach("broken_task", "Preparing the task took too long.")
        if usage.memory_mb > _PREPARATION_MEMORY * status.memory_mb:
            return Breach("broken_task", "Preparing the task took too much memory.")
        return None

    def _charge(self, before: _Reading, after: _Reading, runnable: bool) -> None:
        """Divide a tick between the answer and the rest, by how long the meter ran in it."""
        elapsed_s = after.at - before.at
        share = min(max((after.metered_s - before.metered_s) / elapsed_s, 0), 1)
        cpu_s = after.cpu_s - before.cpu_s
        self._cpu_s += share * cpu_s
        self._other_cpu_s += (1 - share) * cpu_s
        # The wall limit is for answers that wait. A queue for a core, or a pause of the whole
        # machine, is not their doing.
        elapsed_s = min(elapsed_s, 1)
        self._waited_s += 0 if runnable else share * elapsed_s
        self._other_s += (1 - share) * elapsed_s

    def _over_budget(self, status: Status, memory_mb: float) -> Breach | None:
        if self._cpu_s > status.cpu_s:
            return Breach("cpu_limit", f"Checking it took over {status.cpu_s:g} s of CPU time.")
        if memory_mb > status.memory_mb:
            return Breach("memory_limit", f"Checking it took over {status.memory_mb:.0f} MiB.")
        if self._waited_s > status.wall_s:
            return Breach("wall_limit", f"Checking it took over {status.wall_s:g} s.")
        return None
