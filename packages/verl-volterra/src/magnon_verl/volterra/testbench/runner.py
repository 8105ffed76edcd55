"""Runs designs under one testbench."""

import re
import resource
from dataclasses import dataclass
from pathlib import Path

from magnon_verl.core import BudgetExceeded, TaskError, Verdict
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.equiv.interface import find_interface
from magnon_verl.volterra.simulate import simulate
from magnon_verl.volterra.testbench import scope, unknowns
from magnon_verl.volterra.testbench.printing import ALARM, redirected
from magnon_verl.volterra.testbench.task import TestbenchTask
from magnon_verl.volterra.verilog import gate, icarus
from magnon_verl.volterra.verilog.design import Design, Rejected

_REPORTER = Path(__file__).with_name("report.sv").read_text()
_REPORT, _TESTBENCH, _DESIGN = "volterra_report.txt", "volterra_testbench.sv", "volterra_design.sv"
# The budget must fit the slowest task. An answer that hangs on a quick one need not use it all.
_LEAST_SHARE, _LEAST_CPU_S, _TIMES_REFERENCE = 1 / 12, 5.0, 20
_LINES_SHOWN = 8


@dataclass(frozen=True)
class _Logs:
    report: str
    unknowns: unknowns.Unknowns
    inputs: str


class Runner:
    """A testbench that is known to compile, to end and to pass the reference."""

    def __init__(
        self, task: TestbenchTask, reference: Design, cpu_s: float, reference_cpu_s: float
    ) -> None:
        self._task = task
        self._text = text = redirected(task.testbench)
        started = _children_cpu_s()
        try:
            if task.catch_unknowns:
                self._text = unknowns.watched(text)
                resets = find_interface(reference).resets
                text = unknowns.with_resets_logged(self._text, task.top, resets)
            plain = gate.for_icarus(reference)
            design = plain.library + scope.logging_inputs(plain)
            self._expected = self._run(text, design, reference_cpu_s, _TESTBENCH)
        except (Rejected, BudgetExceeded) as error:
            raise TaskError(f"The testbench does not run with the reference: {error}") from None
        needed = _TIMES_REFERENCE * (_children_cpu_s() - started)
        self._cpu_s = min(cpu_s, max(_LEAST_SHARE * cpu_s, _LEAST_CPU_S, needed))
        self.scope = scope.observed(reference, self._expected.inputs)
        self._captures = self._success(self._expected.report)
        if self._captures is None:
            excerpt = _excerpt(self._expected.report)
            raise TaskError(f"The reference fails its own testbench: {excerpt}")

    def failure(self, design: Design) -> Verdict | None:
        """Why the testbench does not report what it does for the reference, if it does not."""
        try:
            logs = self._run(self._text, design.library + design.text, self._cpu_s)
        except Rejected as rejection:
            return rejection.verdict
        if self._success(logs.report) != self._captures:
            return Verdict.fail("mismatch", _excerpt(logs.report))
        if (time := logs.unknowns.beyond(self._expected.unknowns)) is not None:
            feedback = f"An output is x or z when the testbench checks it, at {time:g} ns."
            return Verdict.fail("unknown_output", feedback)
        return None

    def _run(self, testbench: str, design: str, cpu_s: float, *also_shown: str) -> _Logs:
        sources = {
            "volterra_report.sv": _REPORTER,
            _TESTBENCH: testbench + "\n`default_nettype wire\n",
            _DESIGN: design,
        }
        with sandbox.scratch() as folder:
            for name, text in self._task.files.items():
                (folder / name).write_text(text)
            icarus.build(
                folder,
                sources,
                ["volterra_report", self._task.testbench_top],
                shown=[_DESIGN, *also_shown],
                limits=sandbox.Limits(cpu_s=cpu_s),
            )
            return _Logs(
                simulate(folder, _REPORT, cpu_s),
                unknowns.Unknowns.read((folder / unknowns.LOG).read_text()),
                (folder / scope.LOG).read_text(),
            )

    def _success(self, report: str) -> tuple[str, ...] | None:
        failed = self._task.fail_pattern and re.search(self._task.fail_pattern, report)
        passed = re.search(self._task.pass_pattern, report)
        return passed.groups() if passed and not failed and ALARM not in report else None


def _excerpt(report: str) -> str:
    lines = [line.strip()[:200] for line in report.split("\n") if line.strip()]
    if len(lines) > _LINES_SHOWN:
        lines[_LINES_SHOWN - 2 : -1] = ["..."]
    return "\n".join(lines) or "The testbench ended without reporting success."


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
