"""Turns a C function into what an answer must do: for which inputs, and with what outputs."""

from contextlib import suppress
from dataclasses import dataclass

from magnon_verl.core import BudgetExceeded, TaskError
from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.oracle import Oracle, Undecided, cpu_time
from magnon_verl.metic.logic.points import Points
from magnon_verl.metic.logic.terms import FALSE, TRUE, Term
from magnon_verl.metic.proof import overlaps
from magnon_verl.metic.proof.calling import Run, call
from magnon_verl.metic.proof.inputs import Inputs
from magnon_verl.metic.proof.signature import (
    Integer,
    Signature,
    not_defined,
    outside_model,
    read_signature,
)
from magnon_verl.metic.proof.statics import mutable_variables
from magnon_verl.metic.task import AsmTask
from magnon_verl.metic.toolchain import BuildError, compile_c
from magnon_verl.metic.x86.image import BadObject, Image, load

PREPARE_CPU_S = 30.0

_FOLDED_OVERFLOW_S = 0.25
# Each table and each string is a piece of its own, so that an overrun cannot land in the next.
_PLAIN = ("-c", "-O0", "-fno-jump-tables", "-fdata-sections", "-fmerge-constants")
# Undefined behaviour becomes `ud2`. Pointers are checked by the memory model instead.
TRAPPING = (
    *_PLAIN,
    "-fsanitize=undefined",
    "-fsanitize-trap=all",
    "-fno-sanitize=null,pointer-overflow,nonnull-attribute,returns-nonnull-attribute",
)


@dataclass(frozen=True)
class Behaviour:
    """The function for one layout of its buffers."""

    inputs: Inputs
    defined: Term
    """The inputs for which C defines what it does."""
    outputs: dict[str, tuple[Integer, Term]]


@dataclass(frozen=True)
class Reference:
    task: AsmTask
    signature: Signature
    binary: bytes
    behaviours: tuple[Behaviour, ...]
    """The first is with the buffers apart."""
    examples: tuple[Points, ...]
    """Inputs for which the first is defined. There is at least one."""


def build_reference(task: AsmTask) -> Reference:
    """Raises `TaskError` for a task that is broken or outside the model."""
    try:
        binary, gimple = compile_c(task.source, [*TRAPPING, "-g", "-fdump-tree-gimple=stdout"])
        wrapping, _ = compile_c(task.source, [*_PLAIN, "-fwrapv"])
        mutable = mutable_variables(task, binary)
        images = [
            load(built, task.function, exported=False, mutable=mutable)
            for built in (binary, wrapping)
        ]
        signature = read_signature(task, binary, gimple)
        return Reference(task, signature, binary, *_Builder(signature, *images).build())
    except BuildError as error:
        raise TaskError(f"The source does not compile:\n{error}") from None
    except BadObject as error:
        if error.reason == "missing_function":
            raise not_defined(task.function) from None
        raise outside_model(f"thread-local storage or a special section ({error})") from None
    except (Undecided, BudgetExceeded, RecursionError):
        raise TaskError(
            f"The function is too hard to model in {PREPARE_CPU_S:g} CPU seconds. Shorten its "
            "loops or its buffers.",
            "task_too_hard",
        ) from None


class _Builder:
    def __init__(self, signature: Signature, trapping: Image, wrapping: Image) -> None:
        self.signature, self.trapping, self.wrapping = signature, trapping, wrapping
        self.deadline = cpu_time() + PREPARE_CPU_S
        self.may_fold = True
        """Until the solver has looked for an overflow that gcc folds away, and found none."""

    def build(self) -> tuple[tuple[Behaviour, ...], tuple[Points, ...]]:
        buffers = self.signature.buffers
        inputs = Inputs(self.signature, overlaps.apart(buffers), frozenset(buffers))
        first, run = self.behaviour(inputs)
        if run.written != frozenset(buffers):
            inputs = Inputs(self.signature, inputs.layout, run.written)
            kept = tuple(f"{buffer.name}[" for buffer in buffers if buffer not in run.written)
            outputs = {k: v for k, v in first.outputs.items() if not k.startswith(kept)}
            first = Behaviour(inputs, first.defined, outputs)
        examples = self.examples(first)
        if not first.outputs:
            raise TaskError("The function returns nothing and writes nothing.")
        others = (
            self.behaviour(Inputs(self.signature, layout, run.written))[0]
            for layout in overlaps.overlapping(buffers, run.written)
        )
        behaviours = (first, *others)
        for behaviour in behaviours:  # once here, not for each answer
            for term in (behaviour.defined, *(value for _, value in behaviour.outputs.values())):
                behaviour.inputs.points.values(term)
        return behaviours, examples

    def oracle(self, inputs: Inputs) -> Oracle:
        return Oracle(inputs.points.copy(), self.deadline - cpu_time())

    def behaviour(self, inputs: Inputs) -> tuple[Behaviour, Run]:
        oracle = self.oracle(inputs)
        run = call(self.trapping, inputs, oracle, "reference", TRUE)
        _require_modelled(run, oracle)
        defined = t.invert(run.stopped)
        mentioned = t.variables(defined, *(value for _, value in run.outputs.values()))
        if any("reference:" in unknown.name for unknown in mentioned):
            _require_repeatable(run, call(self.trapping, inputs, oracle, "again", TRUE), oracle)
        # gcc folds `x + 1 > x` before it adds its checks. Where wrapping changes the outputs,
        # something signed has overflowed.
        with suppress(Undecided):
            wrapped = call(self.wrapping, inputs, oracle, "wrapping", defined, thorough=False)
            overflows = t.all_of([t.invert(wrapped.stopped), _differ(run, wrapped)])
            missed = t.bitwise("and", defined, overflows)
            thorough, self.may_fold = self.may_fold, False
            if oracle.find(missed, _FOLDED_OVERFLOW_S) if thorough else oracle.probe(missed):
                self.may_fold = True
                defined = t.bitwise("and", defined, t.invert(overflows))
        return Behaviour(inputs, defined, run.outputs), run

    def examples(self, behaviour: Behaviour) -> tuple[Points, ...]:
        points, oracle = behaviour.inputs.points, self.oracle(behaviour.inputs)
        if found := [points.pick(i) for i, ok in enumerate(points.values(behaviour.defined)) if ok]:
            return tuple(found)
        oracle.assume(behaviour.inputs.facts)
        if not (example := oracle.find(behaviour.defined)):
            raise TaskError("The function's behaviour is undefined for every input.")
        return (example,)


def _require_modelled(run: Run, oracle: Oracle) -> None:
    """Only a crash may exclude an input. Any other stop would hide inputs that C defines."""
    earlier = FALSE
    for stop in run.stops:
        if stop.kind != "crash" and oracle.find(
            t.bitwise("and", stop.condition, t.invert(earlier))
        ):
            if stop.kind == "limit":
                raise TaskError(
                    f"The task has {stop.message}. Bound it, as with "
                    "`if (n > 16) __builtin_unreachable();`",
                    "unsupported_construct",
                )
            if stop.kind == "unsupported":
                raise outside_model(stop.message)
            raise outside_model(
                f"memory other than its buffers, locals and tables ({stop.message})"
            )
        earlier = t.bitwise("or", earlier, stop.condition)


def _require_repeatable(run: Run, again: Run, oracle: Oracle) -> None:
    varies = t.bitwise("or", again.stopped, _differ(run, again))
    if oracle.find(t.bitwise("and", t.invert(run.stopped), varies)):
        raise TaskError(
            "What the function does depends on more than its inputs: an uninitialised variable, "
            "a missing `return`, or the address of a local or a table."
        )


def _differ(a: Run, b: Run) -> Term:
    return t.any_of(t.invert(t.eq(a.outputs[name][1], b.outputs[name][1])) for name in a.outputs)
