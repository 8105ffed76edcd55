"""Prepares cocotb tasks and judges answers to them."""

import ast
import re
import shutil
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from magnon_verl.core import Budget, BudgetExceeded, TaskError, Verdict
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.cosim import cold, verilator, warm
from magnon_verl.volterra.cosim.job import DESIGN, LIBRARY, Job, Report
from magnon_verl.volterra.cosim.task import TEST_MODULE, CocotbSettings, CocotbTask, Run
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Design, Port, Rejected
from magnon_verl.volterra.verilog.flatten import flatten

_PREPARATION = Budget(cpu_s=60)
# Tests that let go of a signal expect the design to drive it.
_FLOATING = re.compile(r"'[zZ]+'|\bRelease\(")


@dataclass(frozen=True)
class Bench:
    """A task that has been checked, with its tests written out."""

    task: CocotbTask
    folder: Path
    library: str
    ports: tuple[tuple[Port, ...], ...] = ()
    """The reference's ports in each run."""
    stimulus: frozenset[str] = frozenset()
    """Without a reference: the signals that the tests both drive and read back."""

    def admit(self, response: str, run: Run) -> Design:
        """The design in a response, checked under a run's parameters. Raises `Rejected`."""
        parameters = run.parameters if self.task.wanted == self.task.top else None
        return gate.admit(response, self.task.wanted, library=self.library, parameters=parameters)

    def job(self, run: Run, text: str) -> Job:
        """A run of the tests against a design's checked text."""
        sources = {LIBRARY: self.library, DESIGN: text} if self.library else {DESIGN: text}
        return Job(task=self.task, run=run, sources=sources, tests=self.folder)

    def close(self) -> None:
        """Remove the tests."""
        shutil.rmtree(self.folder, ignore_errors=True)


class Verifier:
    """One worker's simulators and scratch space."""

    def __init__(self, settings: CocotbSettings, budget: Budget) -> None:
        self._settings, self._budget = settings, budget
        self._resources = ExitStack()
        self._root = self._resources.enter_context(sandbox.scratch())
        self._server = warm.ForkServer(self._root)
        self._resources.callback(self._server.close)

    def prepare(self, task: CocotbTask) -> Bench:
        """Write the tests out and try them. Raises `TaskError` if no answer could pass."""
        try:
            library = flatten(task.library) if task.library.strip() else ""
        except Rejected as error:
            raise TaskError(f"The task's library is not usable: {error}") from None
        bench = Bench(task, Path(tempfile.mkdtemp(prefix="tests-", dir=self._root)), library)
        try:
            for name, text in {**task.files, f"{TEST_MODULE}.py": task.tests}.items():
                (bench.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (bench.folder / name).write_text(text)
            if task.reference is not None:
                return replace(bench, ports=self._try_reference(bench, task.reference))
            self._probe(bench)
            return replace(bench, stimulus=_stimulus(task.tests))
        except BaseException:
            bench.close()
            raise

    def judge(self, bench: Bench, response: str) -> Verdict:
        """The verdict on one response."""
        partial, runs = self._settings.partial_credit, bench.task.runs
        first: Verdict | None = None
        shares: list[float] = []
        passed = 0
        for number, run in enumerate(runs):
            try:
                design = bench.admit(response, run)
                _check_interface(bench, design, number)
                job = replace(bench.job(run, design.text), stop_at_failure=not partial)
                report = self._simulate(job, self._budget)
            except Rejected as error:
                return error.verdict
            passed += report.passed
            failure = _failure(report, run)
            if failure and (not partial or report.outcome != "finished"):
                return failure
            first = first or failure
            shares.append(report.passed / max(report.planned, 1))
        if first:
            return first.model_copy(update={"score": sum(shares) / len(shares) / 2})
        return Verdict.passed(f"Passed {passed} test{'s' * (passed != 1)}.")

    def close(self) -> None:
        """End the simulator and remove the scratch space."""
        self._resources.close()

    def _simulate(self, job: Job, budget: Budget) -> Report:
        limits = sandbox.Limits(budget.cpu_s, budget.memory_mb)
        if job.task.simulator == "verilator":
            return verilator.run(job, limits)
        if self._settings.warm and warm.available():
            # The pool watches an answer; nothing else would end a task that hangs.
            return self._server.run(job, None if job.purpose == "answer" else budget.wall_s)
        return cold.run_on_icarus(job, limits)

    def _try_reference(self, bench: Bench, reference: str) -> tuple[tuple[Port, ...], ...]:
        ports = []
        for run in bench.task.runs:
            try:
                design = bench.admit(reference, run)
                job = replace(bench.job(run, design.text), purpose="reference")
                report = self._simulate(job, self._budget)
            except (Rejected, BudgetExceeded) as error:
                raise TaskError(f"The reference does not pass: {error}") from None
            _require_tests(report)
            if failure := _failure(report, run):
                raise TaskError(f"The reference does not pass: {failure.feedback} {report.message}")
            ports.append(design.ports)
        return tuple(ports)

    def _probe(self, bench: Bench) -> None:
        # An empty design tells as much on Icarus, and needs no C++ compiler.
        task = bench.task.model_copy(update={"simulator": "icarus"})
        for run in task.runs:
            sources = {DESIGN: f"module {task.top}; reg unused = 0; endmodule\n"}
            bare = run.model_copy(update={"parameters": {}})
            job = Job(task=task, run=bare, sources=sources, tests=bench.folder, purpose="probe")
            try:
                report = self._simulate(job, _PREPARATION)
            except (Rejected, BudgetExceeded) as error:
                raise TaskError(f"The tests cannot be run: {error}") from None
            _require_tests(report)
            if report.outcome == "crashed":
                raise TaskError(f"The tests end the simulator. {report.message}")
            for failure in report.failures:
                raise TaskError(f"{failure.test} fails whatever the design: {failure.message}")


def _require_tests(report: Report) -> None:
    if report.outcome == "unloadable":
        raise TaskError(f"The tests cannot be run: {report.message}")
    if report.outcome == "finished" and not report.planned:
        raise TaskError("Every test is skipped, so no answer could pass.", "no_tests")


def _check_interface(bench: Bench, design: Design, run: int) -> None:
    """A design that turns an input into an output or a variable chooses its own stimulus."""
    if bench.ports:
        design.require_ports(bench.ports[run])
    elif design.top == bench.task.top:
        inputs = {port.name for port in design.ports if port.direction == "input"}
        for name in sorted(bench.stimulus - inputs):
            if re.search(rf"(?<![\w$]){name}(?![\w$])", design.text):
                raise Rejected("wrong_ports", f"The tests drive `{name}`: make it an input.")


def _failure(report: Report, run: Run) -> Verdict | None:
    where = ", ".join(f"{name}={value}" for name, value in run.parameters.items())
    where = f"With {where}: " if where else ""
    if report.outcome == "stalled":
        return Verdict.timeout(
            "stalled",
            f"{where}Simulated time stopped advancing at {report.message}. Look for a "
            "combinational loop, or a loop with no delay or clock edge in it.",
        )
    if report.outcome == "crashed":
        return Verdict.fail("simulator_crash", f"{where}The simulator ended before the tests did.")
    if report.outcome != "finished":
        return Verdict.fail("mismatch", f"{where}The tests cannot start: {report.message}")
    if report.failed:
        lines = (f"{f.test} failed at {f.time_ns:g} ns: {f.message}" for f in report.failures)
        return Verdict.fail("mismatch", where + "\n".join(lines))
    if not report.passed:
        return Verdict.fail("no_tests_ran", f"{where}Every test skipped this design.")
    return None


def _stimulus(tests: str) -> frozenset[str]:
    """Each X whose `dut.X.value` is read, is set to more than one constant, and never floats."""
    written: defaultdict[str, set[object]] = defaultdict(set)
    read, floated = set(), set()
    for node in ast.walk(ast.parse(tests)):
        match node:
            case ast.Assign([ast.Attribute(ast.Attribute(ast.Name(), name), "value")], value):
                written[name] |= {value.value} if isinstance(value, ast.Constant) else {0, 1}
                if _FLOATING.search(ast.unparse(value)):
                    floated.add(name)
            case ast.Attribute(ast.Attribute(ast.Name(), name), "value", ast.Load()):
                read.add(name)
    return frozenset(name for name in read - floated if len(written[name]) > 1)
