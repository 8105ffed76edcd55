"""Runs a job in a simulator of its own."""

import socket
from collections.abc import Mapping, Sequence
from pathlib import Path

from magnon_verl.core import BudgetExceeded
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.cosim.job import (
    DESIGN,
    Job,
    Report,
    python_environment,
    python_paths,
    vvp_arguments,
)
from magnon_verl.volterra.tools import ICARUS
from magnon_verl.volterra.verilog import icarus


def run_on_icarus(job: Job, limits: sandbox.Limits) -> Report:
    """Compile and simulate. Raises `Rejected` or `BudgetExceeded`."""
    top = job.task.top
    with sandbox.scratch() as folder:
        icarus.build(
            folder,
            job.sources,
            [top],
            shown=[DESIGN],
            timescale=job.task.timescale,
            options=[f"-P{top}.{name}={value}" for name, value in job.run.parameters.items()],
            limits=limits,
        )
        argv = [str(ICARUS.path("vvp")), *vvp_arguments()]
        return simulate(job, argv, folder, ICARUS.prefix(), limits)


def simulate(
    job: Job,
    argv: Sequence[str],
    folder: Path,
    prefix: Path,
    limits: sandbox.Limits,
    env: Mapping[str, str] | None = None,
) -> Report:
    """Run a compiled design that loads cocotb."""
    job.link_files(folder)
    # Unlike a pipe, a socket cannot be opened again through /proc.
    ours, theirs = socket.socketpair()
    with ours, theirs:
        result = sandbox.run(
            argv,
            cwd=folder,
            read=[*python_paths(), prefix, job.tests],
            write=job.writable,
            env={
                **(env or {}),
                **python_environment(),
                **job.environment(),
                "MAGNON_VERL_REPORT": str(theirs.fileno()),
            },
            pass_fds=[theirs.fileno()],
            limits=sandbox.Limits(limits.cpu_s, limits.memory_mb, processes=1),
        )
        if result.exceeded:
            raise BudgetExceeded("The simulation used up its budget.", result.exceeded)
        theirs.close()
        with ours.makefile("rb") as stream:
            return Report.decode(stream.read(), result.output[-500:])
