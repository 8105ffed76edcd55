"""Asks ABC whether a miter can ever be true."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from magnon_verl.core.native import sandbox
from magnon_verl.volterra.equiv.lanes import ALL, Frame
from magnon_verl.volterra.equiv.miter import Miter
from magnon_verl.volterra.netlist import shell
from magnon_verl.volterra.netlist.aig import FALSE

_MEMORY_MB = 1024
# Induction pairs up the signals of the two designs, whatever their names.
_REDUCE = "&r miter.aig; &scl; &scorr -C 1000; &fraig -x -C 1000; &w reduced.aig"
_SEARCHES = ("bmc3 -F 24 -C 300", "pdr")


@dataclass(frozen=True)
class Finding:
    """A proof, frames that lead to a difference, or neither."""

    proved: bool = False
    counterexample: Sequence[Frame] = ()


def is_never_true(miter: Miter, cpu_s: float) -> bool:
    """For a miter without state. False when in doubt."""
    if miter.differs == FALSE:
        return True
    running = shell.abc()
    (running.folder / "miter.aig").write_bytes(miter.aig.aiger(miter.differs, {})[0])
    script = "&r miter.aig; &fraig -x -C 1000; &put; iprove"
    result = running.run([script], _limits(cpu_s))
    return result.ok and bool(re.search(r"(?m)^UNSATISFIABLE", result.output))


def search(miter: Miter, cpu_s: float) -> Finding:
    """Decide a miter for every sequence of inputs, using at most `cpu_s`."""
    if miter.differs == FALSE:
        return Finding(proved=True)
    running = shell.abc()
    data, inputs = miter.aig.aiger(miter.differs, miter.latches)
    (running.folder / "miter.aig").write_bytes(data)
    reduced, witness = running.folder / "reduced.aig", running.folder / "found.txt"
    for stale in (reduced, witness):
        stale.unlink(missing_ok=True)
    result = running.run([_REDUCE], _limits(cpu_s))
    if not (result.ok and reduced.exists()):
        return Finding()
    if _is_constant_zero(reduced.read_bytes()):
        return Finding(proved=True)
    for engine in _SEARCHES:
        cpu_s -= result.cpu_s
        # The engines refuse a circuit without state, hence the spare flip-flop.
        script = f"read {reduced.name}; addflop; {engine}; write_cex -a {witness.name}"
        result = running.run([script], _limits(cpu_s))
        if not result.ok:
            break
        if "was asserted in frame" in result.output:
            return Finding(counterexample=_frames(witness.read_text(), inputs))
        if "Property proved" in result.output:
            return Finding(proved=True)
    return Finding()


def _limits(cpu_s: float) -> sandbox.Limits:
    return sandbox.Limits(cpu_s=cpu_s, memory_mb=_MEMORY_MB)


def _is_constant_zero(aiger: bytes) -> bool:
    """In AIGER's format, the output's line follows the header and a line for each latch."""
    latches = int(aiger.split(maxsplit=4)[3])
    return aiger.split(b"\n", latches + 2)[latches + 1] == b"0"


def _frames(witness: str, inputs: Sequence[int]) -> list[Frame]:
    """An AIGER witness has a line of initial state, then the inputs of each frame."""
    lines = [line for line in re.findall(r"(?m)^[01]*", witness)[1:] if line]
    return [
        {variable: ALL * int(bit) for variable, bit in zip(inputs, line, strict=False)}
        for line in lines
    ]
