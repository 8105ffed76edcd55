"""Notices a design that is clean only because it does next to nothing."""

from dataclasses import dataclass
from random import Random
from typing import Self

from magnon_verl.volterra.equiv.lanes import LANES, Logic
from magnon_verl.volterra.netlist.aig import TRUE
from magnon_verl.volterra.netlist.circuit import Circuit


@dataclass(frozen=True)
class Needs:
    """What any design that behaves as the reference does must have."""

    inputs: frozenset[str]
    """Those that were seen to matter."""
    outputs: frozenset[str]
    """Those that were seen to change."""

    @classmethod
    def of(cls, reference: Circuit) -> Self:
        """Found by random simulation, with the registers in any state."""
        aig, rng = reference.aig, Random(0)
        logic = Logic(aig, reference.roots)
        values = {variable: rng.getrandbits(LANES) for variable in logic.variables}
        before = logic.ones(values)
        inputs = set()
        for port in _inputs_read(reference):
            bits = (each for each in values if aig.names[each][:2] == ("input", port))
            if logic.ones(values | {bit: rng.getrandbits(LANES) for bit in bits}) != before:
                inputs.add(port)
        seen = dict(zip(reference.roots, before, strict=True))
        outputs = {
            name
            for name, word in reference.outputs.items()
            if any(0 < seen[bit].bit_count() < LANES for bit in word)
            if not set(aig.cone(word)[0]).intersection(reference.unknowns)
        }
        return cls(frozenset(inputs), frozenset(outputs))


def omissions(design: Circuit, needs: Needs | None, *, has_inputs: bool) -> list[str]:
    """The ports that the design leaves out of its logic."""
    constant = _constant_outputs(design)
    if needs:
        return sorted(constant & needs.outputs or needs.inputs - _inputs_read(design))
    return sorted(constant) if has_inputs and constant == design.outputs.keys() else []


def attempted(design: Circuit, needs: Needs | None) -> float:
    """The share of the outputs that have logic, times that of the needed inputs that it reads."""
    outputs = needs.outputs if needs and needs.outputs else frozenset(design.outputs)
    share = len(outputs & (design.outputs.keys() - _constant_outputs(design))) / len(outputs)
    if needs and needs.inputs:
        return share * len(needs.inputs & _inputs_read(design)) / len(needs.inputs)
    return share if _inputs_read(design) else 0.0


def _constant_outputs(design: Circuit) -> set[str]:
    return {
        name
        for name, word in design.outputs.items()
        if max([*word, *design.floating[name]]) <= TRUE
    }


def _inputs_read(circuit: Circuit) -> set[str]:
    names = (circuit.aig.names[variable] for variable in circuit.aig.cone(circuit.roots)[0])
    return {name[1] for name in names if name[0] == "input"}
