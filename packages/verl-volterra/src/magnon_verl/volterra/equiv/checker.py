"""Judges answers against one reference."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random

from magnon_verl.core import BudgetExceeded, TaskError, Verdict, WrongAnswer
from magnon_verl.core.native import unmetered
from magnon_verl.volterra.equiv import formal, witnesses
from magnon_verl.volterra.equiv.interface import find_interface
from magnon_verl.volterra.equiv.simulation import difference, trace
from magnon_verl.volterra.equiv.stimulus import literals, prologue, stimulus
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.verilog import gate, mutate
from magnon_verl.volterra.verilog.design import Design, Rejected

# Of the budget. A proof that runs out must leave time for the longer simulation.
_PROOF_SHARE = 0.2
_LONGER = 16
_REFERENCE_CPU_S = 120


class Checker:
    """Simulation refutes most wrong answers quickly; what survives it goes to the prover."""

    def __init__(self, task: EquivTask, cpu_s: float) -> None:
        self.task, self.cpu_s = task, cpu_s
        self._constancy: dict[tuple[str, str], formal.Outcome] = {}
        try:
            self.reference = gate.check(
                task.reference, task.top, library=task.library, parameters=task.parameters
            )
            self.interface = find_interface(self.reference, task.clocks, task.resets)
            if not self.interface.outputs:
                raise TaskError(f"The reference `{task.top}` has no output to compare.")
            numbers = literals(self.reference.text)
            self.steps = stimulus(self.interface, task.cycles, numbers, Random(task.seed))
            self.expected = trace(self.reference, self.interface, self.steps, _REFERENCE_CPU_S)
        except (Rejected, BudgetExceeded) as error:
            raise TaskError(f"The reference cannot be simulated: {error}") from None
        compared = "".join(self.expected[len(prologue(self.interface)) :])
        if not compared.strip("xz"):
            raise TaskError(
                "The reference's outputs are never 0 or 1. Give it a reset or initial values, "
                "or name its `clocks` and `resets` in the task."
            )
        # The prover does not tell z from x, so it would not check that an output floats.
        self._floats = "z" in compared
        if task.require_proof and not self._provable:
            raise TaskError("The task requires a proof, but yosys cannot model the reference.")

    def judge(self, response: str) -> Verdict:
        """The verdict. Its `details` say which method decided."""
        try:
            answer = self._admit(response)
            answer.require_ports(self.reference.ports)
            wanted = {port.name for port in self.reference.ports}
            if extra := {port.name for port in answer.ports} - wanted:
                raise Rejected("wrong_ports", f"`{self.task.top}` has no port `{min(extra)[:60]}`.")
            return self._compare(answer)
        except Rejected as rejection:
            return rejection.verdict

    def mutants(self, solution: str, rng: Random) -> Iterator[WrongAnswer]:
        """Mutants of a solution, without those that are proved to match the reference."""

        def equivalent(text: str) -> bool:
            mutant = replace(self.reference, text=text)
            if not self._provable or not self._survives(mutant):
                return False
            return formal.prove(self.reference, mutant, self.interface, self._proof_s).proved

        return mutate.mutants(self._admit(solution), rng, equivalent)

    def _admit(self, response: str) -> Design:
        task = self.task
        return gate.admit(response, task.top, library=task.library, parameters=task.parameters)

    def _compare(self, answer: Design) -> Verdict:
        if fault := self._fault(answer, self.steps, self.expected):
            return Verdict.fail("mismatch", fault, details={"method": "simulation"})
        outcome = formal.Outcome()
        if self._provable:
            outcome = formal.prove(self.reference, answer, self.interface, self._proof_s)
        if outcome.proved:
            feedback = "Proved equivalent to the reference."
            return Verdict.passed(feedback, reason="proved", details={"method": "proof"})
        # The simulator has the last word on a counterexample, since the prover's x is stricter.
        if outcome.counterexample and (fault := self._fault(answer, outcome.counterexample)):
            return Verdict.fail("mismatch", fault, details={"method": "proof"})
        numbers = literals(self.reference.text, answer.text)
        rng = Random(f"{self.task.seed}/longer")
        with unmetered():
            steps = stimulus(self.interface, _LONGER * self.task.cycles, numbers, rng)
            expected = trace(self.reference, self.interface, steps, _REFERENCE_CPU_S)
        if fault := self._fault(answer, steps, expected):
            return Verdict.fail("mismatch", fault, details={"method": "simulation"})
        if self._provable and (failure := self._search_rare(answer, expected)):
            return failure
        feedback = f"Not proved; no difference in {len(self.steps) + len(steps)} simulated steps."
        if self.task.require_proof:
            feedback += " A proof is required: write plain, synthesizable logic."
            return Verdict.fail("unproved", feedback, details={"method": "simulation"})
        return Verdict.passed(feedback, reason="simulated", details={"method": "simulation"})

    def _search_rare(self, answer: Design, expected: Sequence[str]) -> Verdict | None:
        """Try what the stimulus is known to miss. An output that it never moves needs a proof."""
        directed, untested = list(self._rare_inputs), []
        for name, bits in witnesses.still_outputs(self.interface, expected).items():
            outcome = self._stays(name, bits)
            if outcome.counterexample:
                directed.append(outcome.counterexample)
            elif not outcome.proved:
                untested.append(name)
        for steps in directed:
            if fault := self._fault(answer, steps):
                return Verdict.fail("mismatch", fault, details={"method": "simulation"})
        for name in untested:
            part, cpu_s = witnesses.only(self.interface, name), self._proof_s / len(untested)
            if not formal.prove(self.reference, answer, part, cpu_s).proved:
                feedback = f"`{name}` changes too rarely to simulate, and is not proved to match."
                return Verdict.fail("unproved", feedback, details={"method": "simulation"})
        return None

    def _stays(self, output: str, bits: str) -> formal.Outcome:
        if (output, bits) not in self._constancy:
            part = witnesses.only(self.interface, output)
            with unmetered():
                self._constancy[output, bits] = formal.prove(
                    self.reference, witnesses.constant(part, output, bits), part, self._proof_s / 2
                )
        return self._constancy[output, bits]

    @cached_property
    def _rare_inputs(self) -> list[Sequence[int]]:
        with unmetered():
            cpu_s = self._proof_s / 4
            return list(
                witnesses.rare_inputs(self.reference, self.interface, self._survives, cpu_s)
            )

    def _survives(self, mutant: Design) -> bool:
        try:
            actual = trace(mutant, self.interface, self.steps, self._proof_s)
        except (Rejected, BudgetExceeded):
            return False
        return not difference(self.interface, self.steps, self.expected, actual)

    def _fault(
        self, answer: Design, steps: Sequence[int], expected: Sequence[str] = ()
    ) -> str | None:
        if not expected:
            with unmetered():
                expected = trace(self.reference, self.interface, steps, _REFERENCE_CPU_S)
        actual = trace(answer, self.interface, steps, self.cpu_s)
        return difference(self.interface, steps, expected, actual)

    @property
    def _proof_s(self) -> float:
        return _PROOF_SHARE * self.cpu_s

    @cached_property
    def _provable(self) -> bool:
        with unmetered():
            return not self._floats and formal.can_prove(
                self.reference, self.interface, self._proof_s
            )
