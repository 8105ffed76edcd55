"""Checks against the reference what a task's tests have passed."""

from magnon_verl.core import TaskError, Verdict
from magnon_verl.volterra.equiv.checker import Checker
from magnon_verl.volterra.equiv.rules import ReferenceRules
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.verilog.design import Design


def reference_checker(
    rules: ReferenceRules,
    reference: Design,
    cpu_s: float,
    unproved_score: float,
) -> Checker | None:
    """A checker, unless the prover has no whole model of the reference.

    Tests see power-up for themselves, and no prompt describes what a reset leaves behind. So
    neither counts against an answer here.
    """
    task = EquivTask(
        top=reference.top,
        reference=reference.text,
        library=reference.library,
        assume=rules.assume,
        reset_timing=rules.reset_timing,
        initial_values=False,
        survives_reset=False,
    )
    try:
        checker = Checker(task, cpu_s, unproved_score)
    except TaskError as error:
        if error.reason == "bad_assume":
            raise
        return None
    return checker if checker.is_provable else None


def overruled(comparison: Verdict) -> Verdict:
    """The verdict on an answer that passes the tests and fails the comparison."""
    feedback = f"The tests pass, but not the comparison with the reference. {comparison.feedback}"
    return comparison.model_copy(update={"feedback": feedback})
