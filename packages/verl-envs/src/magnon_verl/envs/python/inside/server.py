"""The interpreter in the sandbox: forks a process for each job, or does a single job itself.

A job is read only after the fork, so no process inherits another's code, tests or results.
"""

import gc
import importlib
import importlib.util
import json
import os
import random
import resource
import signal
import site
import socket
import sys
from typing import Any

from . import roles
from .wire import Channel

_OFTEN_IMPORTED = (
    *("bisect", "collections", "copy", "functools", "heapq"),
    *("itertools", "operator", "re", "string", "typing"),
)


def main() -> None:
    """Follow the orders on the command line."""
    orders = json.loads(sys.argv.pop())
    sys.path[0:1] = []
    sys.path.append(orders["libraries"])
    site.setquit()
    if "control" not in orders:
        _work(orders["descriptors"], None, [])
    spec = importlib.util.spec_from_file_location("kernel", orders["kernel"])
    assert spec
    assert spec.loader
    kernel = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(kernel)
    kernel.confine_calls()
    for module in _OFTEN_IMPORTED:
        importlib.import_module(module)
    # A collection in a child would otherwise write to, and so copy, every page of the heap.
    gc.collect()
    gc.freeze()
    _serve(socket.socket(fileno=orders["control"]), kernel, orders["read"])


def _serve(control: socket.socket, kernel: Any, readable: list[str]) -> None:
    """A request with descriptors starts a process; one without asks how a process ended."""
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, 32, 2)
        if not request:
            os._exit(0)
        if not descriptors:
            status = os.waitstatus_to_exitcode(os.waitpid(int(request), 0)[1])
            control.sendall(b"%d" % (status if status >= 0 else 128 - status))
            continue
        if not (child := os.fork()):
            control.close()
            _work(descriptors, kernel, readable)
        # The caller does the killing: on older kernels the sandbox may send no signals.
        handle = kernel.open_process(child)
        socket.send_fds(control, [b"%d" % child], [handle])
        for descriptor in (handle, *descriptors):
            os.close(descriptor)


def _work(descriptors: list[int], kernel: Any, readable: list[str]) -> None:
    try:
        channel = Channel(socket.socket(fileno=descriptors[0]))
        folder, cpu_s, memory_mb, role, arguments = channel.receive()
        os.chdir(folder)
        os.environ.update(HOME=folder, TMPDIR=folder)
        for stream in (1, 2):
            os.dup2(descriptors[1], stream)
        resource.setrlimit(resource.RLIMIT_AS, (memory_mb * 2**20,) * 2)
        if os.getpid() == 1:
            # The kernel drops a signal that a namespace's first process does not handle.
            signal.signal(signal.SIGPROF, lambda number, _: os._exit(128 + number))
        # Code that turns the timer off still meets the worker's budget.
        signal.setitimer(signal.ITIMER_PROF, cpu_s)
        if kernel:
            kernel.confine_files(readable, [folder])
            kernel.forbid_forks()
        random.seed(0)
        channel.send("confined")
        getattr(roles, role)(channel, *arguments)
    finally:
        os._exit(0)
