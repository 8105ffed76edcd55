"""Python imports this inside the simulator, before the simulator opens the design.

On the warm path it becomes the fork server. Each child confines itself, compiles its design and
returns from here, after which `vvp` carries on as if it had just been started in its folder.
"""

import ctypes
import gc
import importlib.util
import json
import os
import socket
import struct
import traceback
from typing import Any

_OFTEN_IMPORTED = (
    *("cocotb.clock", "cocotb.queue", "cocotb.triggers", "cocotb.types", "cocotb.utils"),
    *("collections", "dataclasses", "itertools", "math", "pygpi.entry", "struct"),
)
_START_OF_SIMULATION = 11


def release_python_while_simulating() -> None:
    """Let the reporter's watchdog thread run while the design does.

    cocotb takes the interpreter lock for each callback, but never drops the hold that start-up
    gave it. Only C code can, so the simulator is asked to call Python's function for that.
    """
    release = ctypes.cast(ctypes.pythonapi.PyEval_SaveThread, ctypes.c_void_p).value
    # VPI's s_cb_data: reason, routine, object, time, value, index, user data.
    request = struct.pack("iPPPPiP", _START_OF_SIMULATION, release, 0, 0, 0, 0, 0)
    ctypes.CDLL(None).vpi_register_cb(request)


def serve(orders: dict[str, Any]) -> None:
    """Return only in a child that is ready to simulate."""
    spec = importlib.util.spec_from_file_location("kernel", orders["kernel"])
    assert spec
    assert spec.loader
    kernel = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(kernel)
    for library in orders["preload"]:
        ctypes.CDLL(library)
    for module in _OFTEN_IMPORTED:
        importlib.import_module(module)
    importlib.import_module("magnon_verl_reporter").warm_up()
    kernel.confine_calls()
    control = socket.socket(fileno=orders["control"])
    # A collection in a child would otherwise write to, and so copy, every page of the heap.
    gc.collect()
    gc.freeze()
    status = 0
    while True:
        control.sendall(bytes([status & 0x7F]))  # the signal that ended the last child
        _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not descriptors:
            os._exit(0)
        if not (child := os.fork()):
            control.close()
            _become_simulation(descriptors[0], orders["read"], kernel)
            return
        os.close(descriptors[0])
        status = os.waitpid(child, 0)[1]


def _become_simulation(channel: int, readable: list[str], kernel: Any) -> None:
    with open(channel, "rb", closefd=False) as stream:
        job = json.loads(stream.readline())
    os.set_inheritable(channel, False)
    os.chdir(job["folder"])
    kernel.confine_files([*readable, *job["read"]], job["write"])
    null = os.open(os.devnull, os.O_RDWR)
    for stream_number in (1, 2):
        os.dup2(null, stream_number)
    log = (os.POSIX_SPAWN_OPEN, 2, "compile.log", os.O_WRONLY | os.O_CREAT, 0o600)
    compiler = os.posix_spawn(job["compile"][0], job["compile"], {}, file_actions=[log])
    if status := os.waitpid(compiler, 0)[1]:
        with open("compile.log", errors="replace") as file:
            report = {"outcome": "uncompiled", "message": file.read(8000), "status": status}
        os.write(channel, json.dumps(report).encode())
        os._exit(0)
    # A process that the tests started could outlive them and meet the next answer.
    kernel.forbid_forks()
    os.environ.update(HOME=job["folder"], TMPDIR=job["folder"])
    os.environ.update(job["env"], MAGNON_VERL_REPORT=str(channel))


if __name__ == "sitecustomize":
    try:
        release_python_while_simulating()
        if _orders := os.environ.pop("MAGNON_VERL_FORK_SERVER", None):
            serve(json.loads(_orders))
    except BaseException:
        # Python would ignore the error, and go on to simulate unconfined.
        traceback.print_exc()
        os._exit(1)
