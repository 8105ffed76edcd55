"""Prepares cocotb tasks and judges answers to them.

The tests run on an answer's netlist, so that what passes is what would be built. They run on its
source only where they need it.
"""

import ast
import re
import tempfile
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from magnon_verl.core import Budget, BudgetExceeded, TaskError, Verdict
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.cosim import cold, verilator, warm
from magnon_verl.volterra.cosim.bench import Bench, Trial
from magnon_verl.volterra.cosim.job import DESIGN, Job, Report
from magnon_verl.volterra.cosim.task import TEST_MODULE, CocotbSettings, CocotbTask, Run
from magnon_verl.volterra.equiv.checker import Checker
from magnon_verl.volterra.equiv.second_opinion import overruled, reference_checker
from magnon_verl.volterra.synthesis import as_netlist
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.flatten import flatten

_LOOKS_INSIDE = re.compile(r"no child object|No such object")
_SAW_UNKNOWN = re.compile(r"\b[01XZ]*X[01XZ]*\b|non-0/1")
_PREPARATION = Budget(cpu_s=60)
# Tests that let go of a signal expect the design to drive it.
_FLOATING = re.compile(r"'[zZ]+'|\bRelease\(")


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
                return replace(bench, trials=self._try_reference(bench, task.reference))
            self._probe(bench)
            return replace(bench, stimulus=_stimulus(task.tests))
        except BaseException:
            bench.close()
            raise

    def judge(self, bench: Bench, response: str) -> Verdict:
        """The verdict on one response."""
        first: Verdict | None = None
        shares: list[float] = []
        opinions: list[Verdict] = []
        passed = 0
        for number, run in enumerate(bench.task.runs):
            trial = bench.trials[number] if bench.trials else None
            try:
                report, opinion = self._judge_run(bench, response, run, trial)
            except Rejected as error:
                return error.verdict
            passed += report.passed
            failure = _failure(report, run)
            if failure and (not self._settings.partial_credit or report.outcome != "finished"):
                return failure
            first = first or failure
            shares.append(report.passed / max(report.planned, 1))
            opinions += [opinion] if opinion else []
        worst = min(opinions, key=lambda each: (each.score, each.reason == "proved"), default=None)
        if not first and worst and worst.status == "fail":
            first = overruled(worst)
        if first:
            score = sum(shares) / len(shares) / 2 if self._settings.partial_credit else 0.0
            return first.model_copy(update={"score": score})
        feedback = f"Passed {passed} test{'s' * (passed != 1)}."
        if not worst:
            return Verdict.passed(feedback)
        score = worst.score or 1.0
        return Verdict.passed(f"{feedback} {worst.feedback}", score=score, details=worst.details)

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

    def _judge_run(
        self, bench: Bench, response: str, run: Run, trial: Trial | None
    ) -> tuple[Report, Verdict | None]:
        """What the tests report, and the verdict of the comparison with the reference."""
        design = bench.admit(response, run)
        _check_interface(bench, design, trial)
        must_synthesize = not bench.task.behavioural and (not trial or trial.synthesizes)
        opinion = None
        try:
            if trial and trial.checker:
                opinion = trial.checker.verdict(trial.checker.compare(design))
                if opinion.reason == "proved" and trial.trusts_proof:
                    count = trial.tests
                    return Report(outcome="finished", planned=count, passed=count), opinion
            netlist = None if trial and not trial.synthesizes else self._netlist(design)
        except Rejected:
            if must_synthesize:
                raise
            netlist = None
        on_netlist = trial.on_netlist if trial else _can_stand_in(bench, design)
        if netlist and on_netlist:
            return self._test_hardware(bench, run, design, netlist), opinion
        return self._test(bench.source_job(run, design)), opinion

    def _test_hardware(self, bench: Bench, run: Run, design: Design, netlist: Design) -> Report:
        report = self._test(bench.netlist_job(run, netlist))
        said = " ".join([report.message, *(failure.message for failure in report.failures)])
        if _LOOKS_INSIDE.search(said):
            return self._test(bench.source_job(run, design))
        if not (_SAW_UNKNOWN.search(said) and "always" in netlist.text):
            return report
        # Source can recover from an x where gates cannot, as through the default of a `case`.
        try:
            if _failure(self._test(bench.source_job(run, design)), run):
                return report
        except Rejected:
            return report
        zeroed = as_netlist(design, self._budget.cpu_s, zeroed=True)
        return self._test(bench.netlist_job(run, zeroed))

    def _test(self, job: Job) -> Report:
        stop = not self._settings.partial_credit
        return self._simulate(replace(job, stop_at_failure=stop), self._budget)

    def _netlist(self, design: Design) -> Design:
        return as_netlist(design, self._budget.cpu_s)

    def _try_reference(self, bench: Bench, reference: str) -> tuple[Trial, ...]:
        task, settings = bench.task, self._settings
        is_compared = task.check_reference and settings.check_reference and not bench.is_wrapped

        @cache
        def checker_for(design: Design) -> Checker | None:
            return reference_checker(task, design, self._budget.cpu_s, settings.unproved_score)

        trials = []
        for run in task.runs:
            try:
                design = bench.admit(reference, run)
                trial = self._trial(bench, run, design)
            except (Rejected, BudgetExceeded) as error:
                raise TaskError(f"The reference does not pass: {error}") from None
            if is_compared and trial.synthesizes:
                trial = replace(trial, checker=checker_for(design))
            trials.append(trial)
        return tuple(trials)

    def _trial(self, bench: Bench, run: Run, reference: Design) -> Trial:
        def test(job: Job) -> Report:
            return self._simulate(replace(job, purpose="reference"), self._budget)

        netlist = report = None
        with suppress(Rejected, BudgetExceeded):
            netlist = self._netlist(reference)
            if _can_stand_in(bench, reference):
                report = test(bench.netlist_job(run, netlist))
        on_netlist = report is not None and not _failure(report, run)
        if not (report and on_netlist):
            report = test(bench.source_job(run, reference))
        _require_tests(report)
        if failure := _failure(report, run):
            raise TaskError(f"The reference does not pass: {failure.feedback} {report.message}")
        return Trial(
            ports=reference.ports,
            tests=report.passed,
            synthesizes=netlist is not None,
            on_netlist=on_netlist,
            checker=None,
        )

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


def _can_stand_in(bench: Bench, design: Design) -> bool:
    """Whether the tests would find in a design's netlist the top module that they expect."""
    has_arrays = any(port.bounds for port in design.ports)
    return not (bench.task.behavioural or bench.is_wrapped or has_arrays)


def _check_interface(bench: Bench, design: Design, trial: Trial | None) -> None:
    """A design that turns an input into an output or a variable chooses its own stimulus."""
    if trial:
        design.require_ports(trial.ports)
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
