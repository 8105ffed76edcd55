"""Decides whether machine code does what the reference does, wherever C defines that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.oracle import Oracle, Undecided, cpu_time
from magnon_verl.metic.logic.points import Points
from magnon_verl.metic.logic.terms import Term
from magnon_verl.metic.proof.calling import Run, call
from magnon_verl.metic.proof.counterexample import Counterexample, explain, show_number
from magnon_verl.metic.proof.reference import Behaviour, Reference
from magnon_verl.metic.x86.execute import Trace
from magnon_verl.metic.x86.image import Image

_FAULTS = {"crash": "crash", "wild": "crash", "abi": "abi_violation"}


@dataclass(frozen=True)
class Proof:
    solvers: frozenset[str]
    """Empty if rewriting alone made the two sides one term."""
    trace: Trace
    """With the buffers apart."""
    reads_data: bool = False
    """Whether it reads a table that lies in a writable section."""


@dataclass(frozen=True)
class NoDecision:
    reason: Literal["unsupported_instruction", "loop_limit", "solver_limit"]
    message: str


Outcome = Proof | Counterexample | NoDecision


def prove(reference: Reference, image: Image, cpu_s: float) -> Outcome:
    """Prove or refute, in this many CPU seconds."""
    deadline = cpu_time() + cpu_s
    checks = []
    try:
        for behaviour in reference.behaviours:
            checks.append(check := _Check(behaviour, image, deadline - cpu_time()))
            if problem := check.decide():
                return problem
    except (Undecided, RecursionError):
        return NoDecision(
            "solver_limit", "It was neither proved nor refuted within the CPU budget."
        )
    solvers = frozenset(solver for check in checks for solver in check.oracle.solvers)
    finals = [check.run.trace.final for check in checks if check.run.trace.final]
    reads_data = any(region.kind == "data" for final in finals for region in final.memory)
    return Proof(solvers, checks[0].run.trace, reads_data)


class _Check:
    def __init__(self, behaviour: Behaviour, image: Image, cpu_s: float) -> None:
        self.behaviour, self.image = behaviour, image
        self.oracle = Oracle(behaviour.inputs.points.copy(), cpu_s)
        self.run = self.call(thorough=False)

    def call(self, thorough: bool) -> Run:
        inputs, defined = self.behaviour.inputs, self.behaviour.defined
        return call(self.image, inputs, self.oracle, "answer", defined, thorough)

    def decide(self) -> Counterexample | NoDecision | None:
        """None means proved. The known points come first, and the solvers only after them."""
        if problem := self.search(self.oracle.probe):
            return problem
        if any(stop.kind == "unexplored" for stop in self.run.stops):
            self.run = self.call(thorough=True)
        return self.search(self.oracle.find)

    def search(self, find: Callable[[Term], Points | None]) -> Counterexample | NoDecision | None:
        run, behaviour = self.run, self.behaviour
        if point := find(t.bitwise("and", behaviour.defined, run.stopped)):
            stop = run.first_stop(point)
            assert stop
            if stop.kind in _FAULTS:
                return self.refute(_FAULTS[stop.kind], stop.message, point, stop.condition)
            if stop.kind == "unexplored":  # only in the first, quick run
                return None
            if stop.kind == "unsupported":
                return NoDecision("unsupported_instruction", f"Not modelled: {stop.message}.")
            return NoDecision("loop_limit", f"It has {stop.message}.")
        # Wherever `find` looks, no defined input has a stop, so the final state holds for all.
        for message, condition in run.violations.items():
            if point := find(t.bitwise("and", behaviour.defined, condition)):
                return self.refute("abi_violation", message, point, condition)
        for name, (kind, expected) in behaviour.outputs.items():
            actual = run.outputs[name][1]
            if point := find(t.bitwise("and", behaviour.defined, t.invert(t.eq(actual, expected)))):
                got, wanted = (show_number(kind.number(point.value(v))) for v in (actual, expected))
                return self.refute("mismatch", f"{name} is {got}, not {wanted}", point, actual)
        return None

    def refute(self, reason: str, problem: str, point: Points, wrong: Term) -> Counterexample:
        return explain(reason, problem, self.behaviour.inputs, self.run, point, wrong)
