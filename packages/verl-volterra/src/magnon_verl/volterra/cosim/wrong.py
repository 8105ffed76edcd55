"""The wrong answers with which `audit` tests a cocotb task."""

from collections.abc import Iterator
from random import Random

from magnon_verl.core import WrongAnswer
from magnon_verl.volterra.cosim.bench import Bench
from magnon_verl.volterra.equiv.checker import distinct_mutants
from magnon_verl.volterra.verilog import mutate
from magnon_verl.volterra.verilog.design import Rejected


def trivial_answers(bench: Bench, solution: str | None) -> Iterator[WrongAnswer]:
    """Constant outputs behind the interface of the solution or the reference, if there is one."""
    try:
        design = bench.admit(solution or bench.task.reference or "", bench.task.runs[0])
    except Rejected:
        empty = mutate.fenced(f"module {bench.task.wanted};\nendmodule")
        yield WrongAnswer(empty, "a module with no ports")
    else:
        yield from mutate.constants(design)


def mutants(bench: Bench, solution: str, rng: Random) -> Iterator[WrongAnswer]:
    """Mutants of a solution that passes, less those that yosys proves to behave the same."""
    checker = bench.trials[0].checker if bench.trials else None
    return distinct_mutants(bench.admit(solution, bench.task.runs[0]), rng, checker)
