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
# Induction pairs up the signals of the two designs, whatever their names. The searches refuse a
# circuit without state, hence the spare flip-flop.
_REDUCE = "&r miter.aig; &scl; &scorr; &fraig -x -C 1000; &put; addflop"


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
    result = running.run([script], sandbox.Limits(cpu_s=cpu_s, memory_mb=_MEMORY_MB))
    return result.ok and bool(re.search(r"(?m)^UNSATISFIABLE", result.output))


def search(miter: Miter, cpu_s: float) -> Finding:
    """Decide a miter for every sequence of inputs, using at most `cpu_s`."""
    if miter.differs == FALSE:
        return Finding(proved=True)
    running = shell.abc()
    data, inputs = miter.aig.aiger(miter.differs, miter.latches)
    (running.folder / "miter.aig").write_bytes(data)
    witness = running.folder / "found.txt"
    witness.unlink(missing_ok=True)
    script = f"{_REDUCE}; pdr; write_cex -a {witness.name}"
    result = running.run([script], sandbox.Limits(cpu_s=cpu_s, memory_mb=_MEMORY_MB))
    if result.ok and "was asserted in frame" in result.output:
        return Finding(counterexample=_frames(witness.read_text(), inputs))
    return Finding(proved=result.ok and "Property proved" in result.output)


def _frames(witness: str, inputs: Sequence[int]) -> list[Frame]:
    """An AIGER witness has a line of initial state, then the inputs of each frame."""
    lines = [line for line in re.findall(r"(?m)^[01]*", witness)[1:] if line]
    return [
        {variable: ALL * int(bit) for variable, bit in zip(inputs, line, strict=False)}
        for line in lines
    ]
