"""What the prover can say of the reference alone, for answers that it cannot decide.

Random stimulus misses rare behaviour, and an answer can put itself beyond the prover on purpose.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random

from magnon_verl.volterra.equiv import formal
from magnon_verl.volterra.equiv.interface import Interface
from magnon_verl.volterra.equiv.stimulus import prologue
from magnon_verl.volterra.verilog import gate, mutate
from magnon_verl.volterra.verilog.design import Design

_MUTANTS, _MOST_PROOFS = 16, 6


def rare_inputs(
    reference: Design, interface: Interface, survives: Callable[[Design], bool], cpu_s: float
) -> Iterator[Sequence[int]]:
    """Steps that expose those mutants of the reference that survive the ordinary stimulus."""
    mutants = islice(mutate.mutants(reference, Random(0)), _MUTANTS)
    designs = (
        gate.admit(mutant.response, reference.top, library=reference.library) for mutant in mutants
    )
    for design in islice(filter(survives, designs), _MOST_PROOFS):
        if steps := formal.prove(reference, design, interface, cpu_s).counterexample:
            yield steps


def still_outputs(interface: Interface, trace: Sequence[str]) -> dict[str, str]:
    """The outputs that show only one known value in a trace, each with that value."""
    lines = set(trace[len(prologue(interface)) :])
    still = {}
    for name, field in interface.outputs.items():
        values = {line[len(line) - field.offset - field.width :][: field.width] for line in lines}
        if len(known := {value for value in values if not value.strip("01")}) == 1:
            still[name] = known.pop()
    return still


def only(interface: Interface, output: str) -> Interface:
    """The interface with its other outputs left unconnected."""
    ports = (port for port in interface.ports if port.direction == "input" or port.name == output)
    return replace(interface, ports=tuple(ports))


def constant(interface: Interface, output: str, bits: str) -> Design:
    """A design that holds one output at a value."""
    ports = ", ".join(f"{p.direction} [{p.width - 1}:0] \\{p.name} " for p in interface.ports)
    text = f"module still({ports}); assign \\{output} = {len(bits)}'b{bits}; endmodule"
    return Design("still", text, interface.ports, ("still",))
