"""Turns a task's `assume` into logic over the inputs."""

from collections.abc import Mapping
from dataclasses import replace

from pyslang.syntax import SyntaxKind

from magnon_verl.core import TaskError
from magnon_verl.volterra.equiv import solver
from magnon_verl.volterra.equiv.miter import Miter
from magnon_verl.volterra.netlist import gates
from magnon_verl.volterra.netlist.aig import Aig, Word
from magnon_verl.volterra.synthesis import synthesize
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.source import Source

_WIRE, _BAD = "volterra_assume", "bad_assume"


def legal_inputs(
    reference: Design, assume: str, aig: Aig, data: Mapping[str, Word], cpu_s: float
) -> tuple[int, dict[int, int]]:
    """The literal that is true where `assume` is, and values of the data that make it so."""
    source = Source(reference.text)
    for module in source.find(SyntaxKind.ModuleDeclaration):
        if module.header.name.valueText == reference.top:
            # Inside the reference, the expression can use its parameters and types.
            declaration = f" wire {_WIRE} = ({assume}\n) ? 1'b1 : 1'b0;\n"
            source.insert_at(source.origin(module.endmodule), declaration)
    try:
        design = gate.check(source.text, reference.top, library=reference.library)
        netlist = synthesize(design, cpu_s)
        circuit = gates.build(replace(netlist, outputs={_WIRE: netlist.wires[_WIRE]}), aig)
    except Rejected as error:
        raise TaskError(f"`assume` is not an expression over the inputs: {error}", _BAD) from None
    (legal,) = circuit.outputs[_WIRE]
    variables = [bit for word in data.values() for bit in word]
    if not set(aig.cone([legal])[0]) <= set(variables):
        raise TaskError("`assume` may read the inputs only, and no clock, register or x.", _BAD)
    found = solver.search(Miter(aig, legal, {}), cpu_s).counterexample
    if not found:
        raise TaskError("No input satisfies `assume`, so every answer would pass.", _BAD)
    return legal, {variable: found[-1].get(variable, 0) & 1 for variable in variables}
