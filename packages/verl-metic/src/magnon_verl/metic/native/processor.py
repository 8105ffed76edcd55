"""Runs code from given machine states, in the sandbox."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from magnon_verl.core import InfrastructureError
from magnon_verl.core.native import sandbox
from magnon_verl.metic.toolchain import compile_c

CODE, DATA = 0x1000_0000, 0x2000_0000
FLAG_BITS = {"CF": 0, "PF": 2, "ZF": 6, "SF": 7, "DF": 10, "OF": 11}

_STATE = struct.Struct("<21Q256s")


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Registers in the order of their encoding, and the memory at `DATA`."""

    rip: int
    flags: int
    general: Sequence[int]
    vector: bytes
    data: bytes
    code: bytes = b""
    """Loaded at `CODE`. If empty, the code of the state before stays."""
    signal: int = 0
    """What ended the run."""


def run(starts: Sequence[Machine]) -> list[Machine]:
    """The state at the first signal, for each start. A run that hangs is the last in the list."""
    request = b"".join(
        _STATE.pack(0, len(s.code), len(s.data), s.rip, s.flags, *s.general, s.vector)
        + s.code
        + s.data
        for s in starts
    )
    limits = sandbox.Limits(processes=1, output_bytes=len(request) + 1)
    with sandbox.scratch() as folder:
        program = folder / "runner"
        program.write_bytes(_runner())
        program.chmod(0o700)
        result = sandbox.run([program], cwd=folder, stdin=request, limits=limits)
    if not result.ok:
        raise InfrastructureError(
            f"Cannot run x86-64 code here ({result.exceeded or f'status {result.returncode}'})."
        )
    ends, offset = [], 0
    while offset < len(result.stdout):
        signal, _, size, rip, flags, *general, vector = _STATE.unpack_from(result.stdout, offset)
        offset += _STATE.size + size
        data = result.stdout[offset - size : offset]
        ends.append(
            Machine(rip=rip, flags=flags, general=general, vector=vector, data=data, signal=signal)
        )
    return ends


@cache
def _runner() -> bytes:
    return compile_c(files(__package__).joinpath("runner.c").read_text(), ["-O1"])[0]
