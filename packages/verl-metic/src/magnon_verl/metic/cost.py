"""What code costs, by measures that give the same number on every machine."""

from collections.abc import Sequence
from typing import Literal

from iced_x86 import OpKind

from magnon_verl.core import BudgetExceeded, TaskError
from magnon_verl.metic.listing import gcc_listing
from magnon_verl.metic.logic.oracle import Oracle, Undecided
from magnon_verl.metic.logic.points import Points
from magnon_verl.metic.proof.calling import call
from magnon_verl.metic.proof.reference import PREPARE_CPU_S, Reference
from magnon_verl.metic.toolchain import BuildError, assemble
from magnon_verl.metic.x86.decode import Instruction
from magnon_verl.metic.x86.execute import Trace
from magnon_verl.metic.x86.image import BadObject, Image, load

Measure = Literal["bytes", "cycles"]

_CYCLES = {
    **dict.fromkeys(("div", "idiv"), 25),
    **dict.fromkeys(("mul", "imul", "mulx", "shld", "shrd"), 3),
    **dict.fromkeys(("bsf", "bsr", "lzcnt", "tzcnt", "popcnt"), 3),
    **dict.fromkeys(("pmullw", "pmulhw", "pmulhuw", "pmuludq", "pmaddwd", "loop"), 5),
}
_MEMORY_CYCLES, _LOCKED_CYCLES = 3, 20
# No calls, which an answer may not use. The listing leaves out padding.
_BASELINE = (
    "-O2",
    "-ffunction-sections",
    "-fdata-sections",
    "-fno-tree-loop-distribute-patterns",
)


def cost(measure: Measure, reference: Reference, image: Image, trace: Trace) -> float:
    """The cost of code that has been proved."""
    return size(image) if measure == "bytes" else cycles(trace, reference.examples)


def size(image: Image) -> int:
    """Bytes in the function's section, and in every section that it refers to."""
    reached = [image.entry.piece]
    for piece in reached:
        reached += {r.target.piece for r in piece.relocations if r.target} - set(reached)
    return sum(len(piece.data) for piece in reached)


def cycles(trace: Trace, examples: Sequence[Points]) -> float:
    """The mean, over the examples, of the summed weights of the instructions run."""
    weighted = [(reached, _weight(instruction)) for reached, instruction in trace.executed]
    return sum(w for point in examples for r, w in weighted if point.value(r)) / len(examples)


def _weight(instruction: Instruction) -> int:
    form, mnemonic = instruction.form, instruction.mnemonic
    touches = mnemonic in ("push", "pop", "leave") or form.is_string_instruction
    if mnemonic not in ("lea", "nop"):
        touches |= any(form.op_kind(index) == OpKind.MEMORY for index in range(form.op_count))
    if touches and mnemonic == "xchg":
        return _LOCKED_CYCLES
    return _CYCLES.get(mnemonic, 1) + _MEMORY_CYCLES * touches


def baseline(measure: Measure, reference: Reference) -> float:
    """The cost of gcc's -O2 code. Raises `TaskError`."""
    task, behaviour = reference.task, reference.behaviours[0]
    try:
        binary = assemble(gcc_listing(task.source, *_BASELINE), task.function)
        image = load(binary, task.function)
        if measure == "bytes":
            return size(image)
        oracle = Oracle(behaviour.inputs.points.copy(), PREPARE_CPU_S)
        oracle.know(reference.examples[0])
        run = call(image, behaviour.inputs, oracle, "baseline", behaviour.defined, thorough=False)
    except (BuildError, BadObject, BudgetExceeded, Undecided) as error:
        raise TaskError(f"Cannot cost gcc's -O2 code for the bonus. {error}") from None
    for example in reference.examples:
        if stop := run.first_stop(example):
            raise TaskError(f"Cannot cost gcc's -O2 code for the bonus: {stop.message}.")
    return cycles(run.trace, reference.examples)
