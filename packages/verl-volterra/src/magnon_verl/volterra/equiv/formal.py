"""One-off proofs about two texts. To judge many answers against one reference, use `Checker`."""

from collections.abc import Iterator
from random import Random

from magnon_verl.core import TaskError, WrongAnswer
from magnon_verl.volterra.equiv import checker
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Design, Rejected


def proved_equivalent(original: str, changed: str, top: str, cpu_s: float = 5) -> bool:
    """Whether `changed` is proved to match `original` after reset. False when in doubt."""
    try:
        judge = checker.Checker(EquivTask(top=top, reference=original), cpu_s)
        answer = gate.check(changed, top)
        answer.require_ports(judge.reference.ports)
    except (TaskError, Rejected):
        return False
    return judge.is_proved(answer)


def distinct_mutants(reference: Design, solution: str, rng: Random) -> Iterator[WrongAnswer]:
    """Mutants of a solution, without those that are proved to match it."""
    return checker.distinct_mutants(gate.admit(solution, reference.top), rng)
