"""Judges answers against one reference."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from random import Random

from magnon_verl.core import BudgetExceeded, TaskError, Verdict, WrongAnswer
from magnon_verl.core.native import unmetered
from magnon_verl.volterra.equiv.interface import find_interface
from magnon_verl.volterra.equiv.prover import PROVED, Outcome, Prover
from magnon_verl.volterra.equiv.stimulus import literals
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.equiv.tracer import Tracer
from magnon_verl.volterra.netlist.aig import TooLarge
from magnon_verl.volterra.synthesis import as_netlist, synthesize
from magnon_verl.volterra.verilog import gate, mutate
from magnon_verl.volterra.verilog.design import Design, Rejected

_REFERENCE_CPU_S, _MUTANT_CPU_S = 120, 5


class Checker:
    """Proves or refutes that an answer's hardware does what the reference's does.

    Source is simulated only where it must be: for a reference that is behavioural, or whose
    outputs are known only because a simulator takes an x for false.

    Args:
        task: The reference, and what the task leaves open.
        cpu_s: The budget for one answer, of which the solver takes a share.
        unproved_score: For a pass without a proof, where the reference allows one.
    """

    def __init__(self, task: EquivTask, cpu_s: float, unproved_score: float = 1.0) -> None:
        self.task, self.cpu_s, self._unproved_score = task, cpu_s, unproved_score
        self._prover: Prover | None = None
        self._why_unprovable = ""
        self._needs_source = False
        try:
            self.reference = gate.check(
                task.reference, task.top, library=task.library, parameters=task.parameters
            )
            if all(port.direction == "input" for port in self.reference.ports):
                raise TaskError(f"The reference `{task.top}` has no output to compare.")
            self._model()
        except (Rejected, BudgetExceeded) as error:
            raise TaskError(f"The reference cannot be simulated: {error}") from None
        if not self.is_provable and (task.assume or task.require_proof):
            needed = "has `assume`" if task.assume else "requires a proof"
            raise TaskError(
                f"The task {needed}, but yosys cannot model the reference. {self._why_unprovable}"
            )

    @property
    def is_provable(self) -> bool:
        """Whether the prover has a whole model of the reference."""
        return not self._why_unprovable

    @property
    def is_exact(self) -> bool:
        """Whether a proof covers all that the reference does, with nothing left open."""
        return self._prover is not None and self._prover.is_exact

    @property
    def has_initial_values(self) -> bool:
        """Whether a register of the reference has a value at power-up."""
        return self._prover is not None and self._prover.has_initial_values

    def judge(self, response: str) -> Verdict:
        """The verdict. Its `details` say which method decided."""
        try:
            answer = self.admit(response)
            answer.require_ports(self.reference.ports)
            wanted = {port.name for port in self.reference.ports}
            if extra := {port.name for port in answer.ports} - wanted:
                raise Rejected("wrong_ports", f"`{self.task.top}` has no port `{min(extra)[:60]}`.")
            return self.verdict(self.compare(answer))
        except Rejected as rejection:
            return rejection.verdict

    def admit(self, response: str) -> Design:
        """The design in a response, with the task's library and parameters. Raises `Rejected`."""
        task = self.task
        return gate.admit(response, task.top, library=task.library, parameters=task.parameters)

    def compare(self, answer: Design) -> Outcome:
        """Compare a design that has the reference's ports. Raises `Rejected`, `BudgetExceeded`."""
        try:
            outcome = self._prove(answer)
        except Rejected:
            if self._prover and not self.task.behavioural:
                raise
            return self._simulate(answer, as_source=True)
        return outcome or self._simulate(answer, as_source=self._needs_source)

    def verdict(self, outcome: Outcome) -> Verdict:
        """What an outcome earns."""
        reason, feedback = outcome.reason, outcome.feedback
        details = {"method": str(outcome.method)}
        if not self.is_provable:
            details["unprovable"] = self._why_unprovable
        if reason == "simulated" and self.task.require_proof:
            reason, feedback = "unproved", f"{feedback} A proof is required."
        if reason in ("mismatch", "unproved"):
            return Verdict.fail(reason, feedback, details=details)
        score = self._unproved_score if reason == "simulated" and self.is_provable else 1.0
        return Verdict.passed(feedback, score=score, reason=reason, details=details)

    def is_proved(self, design: Design) -> bool:
        """Whether a design is proved to match the reference. False when in doubt."""
        with suppress(Rejected, BudgetExceeded):
            return self._prove(design) is PROVED
        return False

    def mutants(self, solution: str, rng: Random) -> Iterator[WrongAnswer]:
        """Mutants of a solution, without those that are proved to match the reference."""
        return distinct_mutants(self.admit(solution), rng, self)

    def _model(self) -> None:
        """Set up the prover, and find out how far it can be relied on."""
        task, reference = self.task, self.reference
        try:
            netlist = synthesize(reference, _REFERENCE_CPU_S)
            self._prover = Prover(task, reference, netlist, self.cpu_s)
        except Rejected as error:
            self._why_unprovable, self._needs_source = str(error), True
        except TooLarge:
            self._why_unprovable = "It has too many gates."
        if self._prover:
            self.interface = self._prover.inputs.interface
        else:
            self.interface = find_interface(reference, task.clocks, task.resets)
        width = sum(field.width for field in self.interface.outputs.values())
        if self._prover and self._prover.is_complete:
            unknown = self._prover.unknown_outputs()
            with suppress(Rejected):
                if not task.assume and (gap := self._gap_in_model(self._prover, unknown)):
                    self._why_unprovable, self._needs_source = gap, True
            decides = self._needs_source or len(unknown) < width
        else:
            self._why_unprovable = self._why_unprovable or "It has a memory that is too large."
            tracer = self._source_tracer if self._needs_source else self._netlist_tracer
            decides = bool(tracer.known_outputs())
        if not decides:
            raise TaskError(
                "The reference's outputs are never 0 or 1. Give it a reset or initial values, "
                "or name its `clocks` and `resets` in the task."
            )

    def _gap_in_model(self, prover: Prover, unknown: set[int]) -> str | None:
        """Why the model has x, which lets any answer match, where the source has a value."""
        if prover.stores_floating and self._source_tracer.known_outputs():
            return "A register holds a z."
        unset = "An output depends on registers that nothing sets."
        if unknown and unknown & self._source_tracer.known_outputs():
            return unset
        doubtful = prover.doubtful_outputs()
        return unset if doubtful and doubtful & self._source_tracer.settled_outputs() else None

    def _prove(self, answer: Design) -> Outcome | None:
        """None if the prover's model cannot decide. Raises `Rejected` if there is no hardware."""
        if not self._prover:
            return None
        if answer.text == self.reference.text:
            return PROVED
        netlist = synthesize(answer, self.cpu_s)
        with suppress(TooLarge):
            circuit = self._prover.circuit_of(netlist)
            if self._prover.matches(circuit):
                return PROVED
            if self._prover.is_complete and not circuit.black_boxes:
                outcome = self._prover.compare(circuit, netlist, literals(answer.text))
                return outcome if self.is_provable or outcome.reason == "mismatch" else None
        return None

    def _simulate(self, answer: Design, *, as_source: bool) -> Outcome:
        if self.task.assume:
            raise Rejected("unproved", "The design is beyond the prover, which `assume` needs.")
        if as_source:
            with suppress(Rejected):
                source = gate.for_icarus(answer)
                return self._source_tracer.compare(source, answer.text, self.cpu_s)
        tracer = self._source_tracer if self._needs_source else self._netlist_tracer
        return tracer.compare(as_netlist(answer, self.cpu_s), answer.text, self.cpu_s)

    @cached_property
    def _source_tracer(self) -> Tracer:
        source = gate.for_icarus(self.reference)
        return Tracer(self.task, source, self.interface, literals(self.reference.text))

    @cached_property
    def _netlist_tracer(self) -> Tracer:
        with unmetered():
            netlist = as_netlist(self.reference, _REFERENCE_CPU_S)
        return Tracer(self.task, netlist, self.interface, literals(self.reference.text))


def distinct_mutants(
    design: Design, rng: Random, checker: Checker | None = None
) -> Iterator[WrongAnswer]:
    """Mutants of a design, without those that are proved to match it, or `checker`'s reference."""
    task = EquivTask(top=design.top, reference=design.text, library=design.library)
    try:
        checker = checker or Checker(task, _MUTANT_CPU_S)
    except TaskError:
        return mutate.mutants(design, rng)
    return mutate.mutants(design, rng, lambda text: checker.is_proved(replace(design, text=text)))
