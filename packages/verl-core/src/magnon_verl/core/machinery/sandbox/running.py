"""A command that has been started in the sandbox, and how it ended."""

import contextlib
import math
import os
import re
import resource
import select
import signal
import subprocess
import time
from typing import IO, Self
from weakref import WeakSet

from magnon_verl.core.machinery import faults
from magnon_verl.core.machinery.processes import OUTSIDE_SIGNALS, ProcessTree, Usage, ending_signal
from magnon_verl.core.machinery.sandbox import endings, kernel

_LAST_BREATH_S = 5


class Process:
    """A running sandboxed command. It is killed when the thread that started it ends."""

    def __init__(
        self,
        popen: "subprocess.Popen[bytes]",
        program: str = "A command",
        status: IO[bytes] | None = None,
        memory_mb: float = math.inf,
    ) -> None:
        self._popen = popen
        self._program = program
        self._status, self._reported = status, b""
        self._memory_mb = memory_mb
        self._tree = ProcessTree(popen.pid)
        self.pid = popen.pid
        self.stdin, self.stdout, self.stderr = popen.stdin, popen.stdout, popen.stderr
        self.cpu_s = 0.0
        """CPU time in all, known after `kill`."""
        self.fault: faults.MachineFault | None = None
        """After `kill`: how the machine had already ended it. The current attempt is then void."""
        self.bloated = False
        """After `kill`: whether the machine ended it when it was over its memory limit."""
        self.never_ran = False
        """After `kill`: whether bubblewrap failed before it could start the command."""
        _unreaped.add(self)
        faults.watch_children(_note_the_killed)

    def poll_usage(self) -> Usage:
        """`usage`, for a loop: cheaper, but it may see a new process a little late."""
        return self._tree.poll()

    def usage(self) -> Usage:
        """What it and its children use now."""
        return self._tree.usage()

    def alive(self) -> bool:
        """Whether the command is still running."""
        if self._popen.returncode is not None:
            return False
        # Not reaping it keeps its id, and so its process group, ours until `kill`.
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def kill(self) -> int:
        """End it with all its children, close its pipes, and return its exit status."""
        if self._popen.returncode is None:
            _unreaped.discard(self)
            ended_before = self._has_ended()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            _, status, used = os.wait4(self.pid, 0)
            code = os.waitstatus_to_exitcode(status)
            self._popen.returncode = code if code >= 0 else 128 - code
            self.cpu_s = used.ru_utime + used.ru_stime
            while _group_exists(self.pid) and self._tree.kill_descendants():
                time.sleep(0.001)
            if ended_before:
                self._explain_end(code, used.ru_maxrss / 1024)
            for pipe in (self.stdin, self.stdout, self.stderr, self._status):
                if pipe:
                    pipe.close()
        return self._popen.returncode

    def note_if_killed(self) -> None:
        """Void the current attempt if the machine has ended it. It is left for `kill` to reap."""
        if self._popen.returncode is None and self._has_ended():
            _unreaped.discard(self)
            end = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
            assert end
            self._explain_end(end.si_status if end.si_code == os.CLD_EXITED else -end.si_status, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _has_ended(self) -> bool:
        """Its pipes close a moment before it ends, and to kill it then would hide the cause."""
        if not self.alive():
            return True
        inner = re.findall(rb'"child-pid": (\d+)', self._bubblewrap_report())
        if all(ending_signal(pid) == 0 for pid in (self.pid, *map(int, inner))):
            return False
        ended = kernel.open_process(self.pid)
        poller = select.poll()
        poller.register(ended, select.POLLIN)
        poller.poll(_LAST_BREATH_S * 1000)
        os.close(ended)
        return not self.alive()

    def _bubblewrap_report(self) -> bytes:
        self._reported += (self._status and self._status.read()) or b""
        return self._reported

    def _explain_end(self, code: int, peak_mb: float) -> None:
        in_bubblewrap = self._status is not None
        if in_bubblewrap and code == 128 + signal.SIGKILL:
            code = -signal.SIGKILL
        if -code in OUTSIDE_SIGNALS and not self.fault:
            # A child's peak starts from that of the process that started it.
            own_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            self.bloated = peak_mb > max(self._memory_mb, own_mb)
            if not self.bloated:
                self.fault = endings.killed_from_outside(self._program, -code)
        elif in_bubblewrap and code == 1 and b'"exit-code"' not in self._bubblewrap_report():
            self.never_ran = True


_unreaped: WeakSet[Process] = WeakSet()


def _note_the_killed() -> None:
    """A warm process may have been killed without its owner asking why it fell silent."""
    for process in list(_unreaped):
        with contextlib.suppress(ChildProcessError):  # this is a fork of its parent
            process.note_if_killed()


def _group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    return True
