"""A cocotb task that is ready for answers."""

import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from magnon_verl.volterra.cosim.job import DESIGN, LIBRARY, Job
from magnon_verl.volterra.cosim.task import CocotbTask, Run
from magnon_verl.volterra.equiv.checker import Checker
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Design, Port

_CLOCKED = re.compile(r"(?m)^ *always @\((?:pos|neg)edge [^\n]*\)(?= begin$|$)")


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What one run of the tests showed with the reference."""

    ports: tuple[Port, ...]
    tests: int
    synthesizes: bool
    on_netlist: bool
    """False if the tests need the source, as when they look at internal signals."""
    checker: Checker | None

    @property
    def trusts_proof(self) -> bool:
        """Whether a design that is proved to match the reference is sure to pass the tests."""
        return self.on_netlist and self.checker is not None and self.checker.is_exact


@dataclass(frozen=True)
class Bench:
    """A task that has been checked, with its tests written out."""

    task: CocotbTask
    folder: Path
    library: str
    trials: tuple[Trial, ...] = ()
    """With a reference: one for each run."""
    stimulus: frozenset[str] = frozenset()
    """Without a reference: the signals that the tests both drive and read back."""

    @property
    def is_wrapped(self) -> bool:
        """Whether the tests see the answer through a module of the library."""
        return self.task.wanted != self.task.top

    def admit(self, response: str, run: Run) -> Design:
        """The design in a response, checked under a run's parameters. Raises `Rejected`."""
        parameters = None if self.is_wrapped else run.parameters
        return gate.admit(response, self.task.wanted, library=self.library, parameters=parameters)

    def source_job(self, run: Run, design: Design) -> Job:
        """A run of the tests against a design's checked text."""
        design = gate.for_icarus(design)
        sources = {LIBRARY: design.library} if design.library else {}
        return Job(
            task=self.task, run=run, sources=sources | {DESIGN: design.text}, tests=self.folder
        )

    def netlist_job(self, run: Run, netlist: Design) -> Job:
        """A run of the tests against a netlist, which has its parameters built in."""
        # Tests that change data and clock together expect the edge to see the new data, as it
        # does in source. `#0` lets the gates settle first.
        settles = self.task.simulator == "icarus"
        text = _CLOCKED.sub(r"\g<0> #0", netlist.text) if settles else netlist.text
        job = Job(task=self.task, run=run, sources={DESIGN: text}, tests=self.folder)
        return replace(job, run=run.model_copy(update={"parameters": {}}), is_netlist=True)

    def close(self) -> None:
        """Remove the tests."""
        shutil.rmtree(self.folder, ignore_errors=True)
