"""Proves an answer equivalent to the reference, and then scores what it saves."""

import math
from statistics import stdev

from pydantic import JsonValue

from magnon_verl.core import Budget, BudgetExceeded, TaskError, Verdict
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.equiv.checker import Checker
from magnon_verl.volterra.ppa.library import Library
from magnon_verl.volterra.ppa.measure import Estimate, Estimator
from magnon_verl.volterra.ppa.task import BASE, SHORT_OF_GAIN, WORST_PASS, PpaTask
from magnon_verl.volterra.verilog.design import Rejected

_LEAST_NOISE = 0.02


def noise_of(reference: Estimate) -> float:
    """Two standard errors of the difference between two estimates, as a share of the cost."""
    orders = len(reference.costs)
    spread = stdev(reference.costs) / reference.cost if orders > 1 else 0.0
    return max(_LEAST_NOISE, 2 * spread * math.sqrt(2 / orders))


def score_of(ratio: float, noise: float) -> float:
    """The score of a design that costs `ratio` times the reference. Within the noise, the base."""
    saved = -math.log(ratio)
    beyond_noise = math.tanh(max(abs(saved) - noise, 0.0))
    return BASE + beyond_noise * (1 - BASE if saved > 0 else WORST_PASS - BASE)


class Judge:
    """Holds a reference, ready to be proved against and compared with."""

    def __init__(self, task: PpaTask, library: Library, budget: Budget) -> None:
        self.task = task
        self._library = library
        self.checker = Checker(task.model_copy(update={"require_proof": True}), budget.cpu_s)
        limits = sandbox.Limits(budget.cpu_s, budget.memory_mb, output_bytes=2**24)
        try:
            self._estimator = Estimator(self.checker.reference, task.objective, library, limits)
        except (Rejected, BudgetExceeded) as error:
            raise TaskError(f"The reference cannot be measured: {error}") from None
        self._noise = noise_of(self._estimator.reference)

    def judge(self, response: str) -> Verdict:
        """The verdict. For a proved design, its `details` hold the figures."""
        try:
            proof = self.checker.judge(response)
            if proof.reason != "proved":
                return Verdict.fail(proof.reason, proof.feedback)
            answer = self.checker.admit(response)
            if answer.text == self.checker.reference.text:
                return self._verdict(self._estimator.reference)
            return self._verdict(self._estimator.estimate(answer))
        except Rejected as rejection:
            return rejection.verdict

    def _verdict(self, answer: Estimate) -> Verdict:
        reference = self._estimator.reference
        score = round(score_of(answer.cost / reference.cost, self._noise), 6)
        gain = 1 - answer.cost / reference.cost
        feedback = self._feedback(answer, gain, credited=score != BASE)
        details: dict[str, JsonValue] = {
            "area": answer.area,
            "delay": answer.delay,
            "reference_area": reference.area,
            "reference_delay": reference.delay,
            "gain": gain,
            "noise": self._noise,
            "critical_path": [answer.path.start, answer.path.end],
        }
        wanted = self.task.min_gain
        if wanted and (gain < wanted or score <= BASE):
            feedback += f" It must be at least {max(wanted, self._noise):.0%} lower."
            kept = SHORT_OF_GAIN * score
            return Verdict.fail("too_little_gain", feedback, score=kept, details=details)
        reason = "improved" if score > BASE else "no_better" if score == BASE else "worse"
        return Verdict.passed(feedback, score=score, reason=reason, details=details)

    def _feedback(self, answer: Estimate, gain: float, credited: bool) -> str:
        reference, library, path = self._estimator.reference, self._library, answer.path
        objective = self.task.objective.replace("_", " times ")
        change = f"{abs(gain):.1%} {'lower' if gain > 0 else 'higher'} than the reference's"
        if not credited:
            change = f"the same as the reference's, within the noise of {self._noise:.1%}"
        stored = f", with {answer.storage_bits} bits of storage" if answer.storage_bits else ""
        ends = f" The critical path runs from `{path.start}` to `{path.end}`." if path.delay else ""
        return (
            "Proved equivalent. Estimated before placement: "
            f"area {answer.area:.1f} {library.area_unit} (reference {reference.area:.1f}){stored}; "
            f"delay {answer.delay:.1f} {library.delay_unit} (reference {reference.delay:.1f})."
            f"{ends} Its {objective} is {change}."
        )
