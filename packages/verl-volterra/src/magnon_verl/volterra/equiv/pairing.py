"""Gives an answer's registers the names of those in the reference that behave alike.

This is only a guess, which the proof then checks. It lets a design with names of its own be cut at
its registers, and lets a memory start with the same unknown contents as its partner.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from magnon_verl.volterra.equiv.lanes import Frame, Simulator
from magnon_verl.volterra.equiv.traffic import WITHOUT_RESET
from magnon_verl.volterra.netlist.circuit import Circuit


def partners(
    reference: Circuit, answer: Circuit, ours: Simulator, theirs: Simulator, frames: Sequence[Frame]
) -> dict[int, int]:
    """For registers that only the answer has, the variable of one that only the reference has."""
    in_reference = {register.value for register in reference.registers}
    in_answer = {register.value for register in answer.registers}
    if in_reference <= in_answer or in_answer <= in_reference:
        return {}
    free = defaultdict(list)
    for variable, signature in ours.signatures(frames, WITHOUT_RESET).items():
        if variable in in_reference and variable not in in_answer:
            free[signature].append(variable)
    return {
        variable: free[signature].pop(0)
        for variable, signature in theirs.signatures(frames, WITHOUT_RESET).items()
        if variable in in_answer and variable not in in_reference and free[signature]
    }


def renamed(answer: Circuit, names: Mapping[int, int]) -> Circuit:
    """The answer with each of these registers' variables replaced by its partner's."""
    changed = answer.substituted(names)
    registers = [replace(r, value=names.get(r.value, r.value)) for r in changed.registers]
    return replace(changed, registers=registers)
