"""Gives an answer's registers the names of those in the reference that behave alike.

This is only a guess, which the proof then checks. It lets a design with names of its own be cut at
its registers, and lets a memory start with the same unknown contents as its partner.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from magnon_verl.volterra.equiv.lanes import Frame, Simulator
from magnon_verl.volterra.equiv.traffic import WITHOUT_RESET
from magnon_verl.volterra.netlist.circuit import Circuit


def paired(
    reference: Circuit, answer: Circuit, ours: Simulator, theirs: Simulator, frames: Sequence[Frame]
) -> Circuit | None:
    """The answer with registers renamed, or None if none has a partner that it lacked."""
    in_reference = {register.value for register in reference.registers}
    in_answer = {register.value for register in answer.registers}
    if in_reference <= in_answer or in_answer <= in_reference:
        return None
    free = defaultdict(list)
    for variable, signature in ours.signatures(frames, WITHOUT_RESET).items():
        if variable in in_reference and variable not in in_answer:
            free[signature].append(variable)
    names = {
        variable: free[signature].pop(0)
        for variable, signature in theirs.signatures(frames, WITHOUT_RESET).items()
        if variable in in_answer and variable not in in_reference and free[signature]
    }
    if not names:
        return None
    renamed = answer.substituted(names)
    registers = [replace(r, value=names.get(r.value, r.value)) for r in renamed.registers]
    return replace(renamed, registers=registers)
