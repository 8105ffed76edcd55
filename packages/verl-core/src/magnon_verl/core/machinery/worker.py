"""A worker process, run as `python -m ... CHANNEL LIFELINE TICKETS BELL`.

It forks at once. The child does the work. The parent is its keeper: it holds each call to its
budget, and when the child dies, or the pool closes the lifeline or dies itself, it kills all that
the child started and removes the child's scratch space. Nothing is left behind, even after SIGKILL
of the pool's process. `supervisor.Worker` is the other end of the four descriptors.
"""

import contextlib
import ctypes
import json
import os
import pickle
import select
import signal
import sys
import tempfile
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from magnon_verl.core.machinery import meter
from magnon_verl.core.machinery.folders import remove_tree
from magnon_verl.core.machinery.processes import OUTSIDE_SIGNALS, ProcessTree
from magnon_verl.core.machinery.watchdog import TICK_S, Board, Breach, Watchdog

RING = b"\n"
"""On the bell: there are results to read. Anything else there is the keeper's `Ending`."""

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_PIDFD_OPEN = 434
# What the channel surely holds while nobody reads it, and what the kernel adds to each message.
_CHANNEL_BYTES, _MESSAGE_BYTES = 2**16, 2**10


class Ending(NamedTuple):
    """How a worker ended. `status` is an exit code, or a signal's number with a minus."""

    status: int
    call: int
    metered: bool
    peak_mb: float
    breach: Breach | None


def serve(channel: Connection, tickets: int, bell: int, board: Board) -> None:
    """Make each batch of calls that arrives, and send back what each returns.

    The pool's process sleeps until the bell rings, so it wakes once for a batch. Every call but the
    first needs a ticket, and the pool takes back the tickets of a batch that is slow.
    """
    meter.connect(board.switch, board.restart)
    sys.path[:] = channel.recv()
    while True:
        unread = 0
        for function, argument, caps in channel.recv():
            board.begin_call(caps)
            try:
                message = pickle.dumps((True, function(argument)))
            except Exception:
                message = pickle.dumps((False, traceback.format_exc()))
            board.end_call()
            # Before the result goes out, or it could be a ticket of the next batch.
            may_go_on = take_tickets(tickets, 1)
            unread += len(message) + _MESSAGE_BYTES
            if unread > _CHANNEL_BYTES:
                os.write(bell, RING)
            channel.send_bytes(message)
            if not may_go_on:
                break
        os.write(bell, RING)


def take_tickets(tickets: int, most: int) -> int:
    """How many tickets this took from the pipe. Each goes to one reader only."""
    try:
        return len(os.read(tickets, most))
    except BlockingIOError:
        return 0


def keep(child: int, lifeline: int, scratch: str, board: Board) -> Ending:
    """Watch the child until it ends, breaks its budget or is not wanted, and then clean up."""
    poller = select.poll()
    poller.register(lifeline, select.POLLIN)
    # Not every Python has pidfd_open in `os`.
    poller.register(ctypes.CDLL(None).syscall(_PIDFD_OPEN, child, 0), select.POLLIN)
    watchdog = Watchdog()
    reaped = breach = None
    while not (reaped or breach or poller.poll(TICK_S * 1000)):
        seen = board.read()
        breach = watchdog.check(seen)
        reaped = _reap(child)
    seen = seen if breach else board.read()
    tree = ProcessTree(os.getpid())
    while tree.kill_descendants():
        time.sleep(0.002)
    last = _reap(child)
    status, peak_mb = reaped or last or (0, 0.0)
    remove_tree(scratch)
    return Ending(status, seen.call, seen.metered, peak_mb, breach)


def _reap(child: int) -> tuple[int, float] | None:
    """Reap every process that has ended. If the child has, give its status and its peak memory."""
    found = None
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status, used = os.wait4(-1, os.WNOHANG)
            if not pid:
                break
            if pid == child:
                found = os.waitstatus_to_exitcode(status), used.ru_maxrss / 1024
    return found


def _own_kill_is_a_crash(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. Code that kills its own worker must not pass for the machine."""
    if event == "os.kill" and arguments[0] == os.getpid() and arguments[1] in OUTSIDE_SIGNALS:
        os._exit(128 + arguments[1])


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def main(channel: int, lifeline: int, tickets: int, bell: int) -> None:
    """Split into worker and keeper."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    # A scheduler that stops a job signals every process in it; the keeper must get to clean up.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        scratch = tempfile.mkdtemp(prefix="magnon-verl-worker-")
    except OSError as error:
        breach = Breach("disk_full", f"Cannot make a temporary folder: {error}")
        os.write(bell, json.dumps(Ending(1, 1, False, 0, breach)).encode())
        os._exit(1)
    board = Board()
    if child := os.fork():
        os.close(channel)
        ending = keep(child, lifeline, scratch, board)
        with contextlib.suppress(BrokenPipeError):
            os.write(bell, json.dumps(ending).encode())
        os._exit(0)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # without its keeper, nothing would limit it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.addaudithook(_own_kill_is_a_crash)
    os.close(lifeline)
    for descriptor in (channel, tickets, bell):
        os.set_inheritable(descriptor, False)
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(channel), tickets, bell, board)
    os._exit(0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
