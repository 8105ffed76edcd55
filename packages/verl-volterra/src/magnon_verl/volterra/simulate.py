"""Runs a compiled Verilog testbench, and reads what it wrote where a design cannot write."""

from pathlib import Path

from magnon_verl.core import BudgetExceeded
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.tools import ICARUS
from magnon_verl.volterra.verilog import icarus
from magnon_verl.volterra.verilog.design import Rejected

# What a design prints is dropped unread, but a flood of it is stopped.
_PRINTED_BYTES = 2**26


def simulate(folder: Path, report: str, cpu_s: float) -> str:
    """Run what `icarus.build` left in `folder`, and return the text of the file `report`."""
    limits = sandbox.Limits(cpu_s=cpu_s, processes=1, output_bytes=_PRINTED_BYTES)
    argv = [str(ICARUS.path("vvp")), "-n", icarus.PROGRAM, "-none"]
    result = sandbox.run(argv, cwd=folder, read=[ICARUS.prefix()], limits=limits)
    if result.exceeded:
        raise BudgetExceeded(
            "The simulation did not end. Look for a loop that takes no time, or for an output "
            "that the testbench waits for in vain.",
            result.exceeded,
        )
    if result.returncode >= 128 or not (folder / report).exists():
        raise Rejected("simulator_crash", "The design crashed the simulator.")
    return (folder / report).read_text(errors="replace")
