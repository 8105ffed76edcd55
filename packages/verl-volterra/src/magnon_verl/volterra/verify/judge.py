"""Runs a testbench on the correct variants of a design, and then on the faulty ones."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import JsonValue

from magnon_verl.core import BudgetExceeded, TaskError, Verdict
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.verify import testbench, variants
from magnon_verl.volterra.verify.rig import Rig, Run, Variant, groups
from magnon_verl.volterra.verify.subject import Subject
from magnon_verl.volterra.verify.task import VerifyTask
from magnon_verl.volterra.verilog.design import Rejected

# A faulty variant may keep a testbench waiting. It gets this many times the reference's time.
_PATIENCE = 4
_LEAST_CPU_S = 0.5


class Judge:
    """Holds the variants of one design, ready to be compiled with any testbench."""

    def __init__(self, task: VerifyTask, cpu_s: float) -> None:
        self.task = task
        self._cpu_s = cpu_s
        try:
            self.subject = Subject(task)
            self.correct, self.faulty = variants.choose(self.subject)
        except (Rejected, BudgetExceeded) as error:
            raise TaskError(f"The reference cannot be simulated: {error}") from None
        self._rigs = [Rig(self.subject, each) for each in groups([*self.correct, *self.faulty])]

    def judge(self, response: str) -> Verdict:
        """The verdict. Its `details` count the faulty variants, and those that were caught."""
        try:
            admitted = testbench.with_alarms(testbench.admit(response, self.subject))
            with sandbox.scratch() as folder:
                missed = list(self._missed(folder, admitted))
        except Rejected as rejection:
            return rejection.verdict
        count = len(self.faulty)
        caught = count - len(missed)
        details: dict[str, JsonValue] = {"caught": caught, "faulty": count}
        feedback = f"It passes the correct designs, and catches {caught} of {count} faulty ones."
        if missed:
            variant, run = missed[0]
            if run.result.exceeded:
                feedback += " On one it never ends: stop with `$fatal` after a time limit."
            feedback += f" In one that it misses, {variant.description}"
        if caught / count >= self.task.pass_share:
            return Verdict.passed(feedback, score=caught / count, details=details)
        return Verdict.fail("missed_faults", feedback, score=caught / count, details=details)

    def _missed(self, folder: Path, admitted: str) -> Iterator[tuple[Variant, Run]]:
        """The faulty variants that get no report. Raises at a correct one that does."""
        cpu_s = self._cpu_s
        for rig in self._rigs:
            rig.compile(folder, admitted, self._cpu_s)
            for number, variant in enumerate(rig.variants):
                if variant in self.correct:
                    run = rig.run(folder, number, self._cpu_s / _PATIENCE)
                    _require_silence(variant, run)
                    if variant is self.correct[0]:
                        cpu_s = max(_LEAST_CPU_S, _PATIENCE * run.result.cpu_s)
                else:
                    run = rig.run(folder, number, cpu_s)
                    if run.alarm is None:
                        yield variant, run


def _require_silence(variant: Variant, run: Run) -> None:
    if run.alarm is not None:
        raise Rejected(
            "false_alarm",
            f"It reports a fault in {variant.description}, {run.alarm[:300].rstrip(': ')}\n"
            "Check only what is specified, after a reset, and keep changes of the inputs and "
            "checks of the outputs away from the clock's edge.",
        )
    if run.result.exceeded:
        raise BudgetExceeded(
            f"On {variant.description} it does not end in time. Finish with `$finish`, and print "
            "little.",
            run.result.exceeded,
        )
    if not run.result.ok:
        said = run.result.output.strip().rpartition("\n")[2][:200]
        raise Rejected("simulator_crash", f"The simulator stopped on the testbench. {said}")
