"""Compares designs with Icarus, where the prover has no model of the reference or the answer."""

from collections.abc import Sequence
from random import Random

from magnon_verl.core.native import unmetered
from magnon_verl.volterra.equiv.interface import Interface
from magnon_verl.volterra.equiv.prover import Outcome
from magnon_verl.volterra.equiv.simulation import difference, trace
from magnon_verl.volterra.equiv.stimulus import literals, prologue, stimulus
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.verilog.design import Design

_LONGER, _SETTLING = 16, 16
_REFERENCE_CPU_S = 120


class Tracer:
    """The reference's outputs under seeded stimulus. Raises `Rejected` or `BudgetExceeded`."""

    def __init__(
        self, task: EquivTask, reference: Design, interface: Interface, numbers: list[int]
    ) -> None:
        self._task, self._reference, self._interface = task, reference, interface
        self._numbers = numbers
        self._steps = stimulus(interface, task.cycles, numbers, Random(task.seed))
        self._expected = self._reference_trace(self._steps)

    def known_outputs(self) -> set[int]:
        """The places, in the interface's vector of outputs, of bits that are ever 0 or 1."""
        lines = set(self._expected[len(prologue(self._interface)) :])
        return {place for line in lines for place, bit in enumerate(line[::-1]) if bit in "01"}

    def settled_outputs(self) -> set[int]:
        """The places of bits that are never x, once the first steps are over."""
        lines = set(self._expected[len(prologue(self._interface)) + _SETTLING :])
        columns = zip(*(line[::-1] for line in lines), strict=True)
        return {place for place, bits in enumerate(columns) if "x" not in bits}

    def compare(self, answer: Design, source: str, cpu_s: float) -> Outcome:
        """Simulate briefly, then at length with the numbers in the answer's `source` as well."""
        if fault := self._fault(answer, self._steps, self._expected, cpu_s):
            return Outcome("mismatch", fault)
        rng, numbers = Random(f"{self._task.seed}/longer"), self._numbers + literals(source)
        with unmetered():
            steps = stimulus(self._interface, _LONGER * self._task.cycles, numbers, rng)
        if fault := self._fault(answer, steps, self._reference_trace(steps), cpu_s):
            return Outcome("mismatch", fault)
        count = len(self._steps) + len(steps)
        return Outcome("simulated", f"Not proved; no difference in {count} simulated steps.")

    def _reference_trace(self, steps: Sequence[int]) -> list[str]:
        with unmetered():
            return trace(self._reference, self._interface, steps, _REFERENCE_CPU_S)

    def _fault(
        self, answer: Design, steps: Sequence[int], expected: Sequence[str], cpu_s: float
    ) -> str | None:
        actual = trace(answer, self._interface, steps, cpu_s)
        return difference(self._interface, steps, expected, actual)
