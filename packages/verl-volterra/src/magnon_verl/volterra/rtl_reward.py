"""What all rewards for Verilog designs tell `audit` about a task's text."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from magnon_verl.core import Reward, Task, WrongAnswer, code_blocks

if TYPE_CHECKING:
    from magnon_verl.volterra.verilog.hole import Hole

TaskT = TypeVar("TaskT", bound=Task)
PreparedT = TypeVar("PreparedT")


class RtlReward(Reward[TaskT, PreparedT]):
    """A reward whose task has a `top` module and, as a rule, a `reference` that defines it."""

    @classmethod
    def required_names(cls, task: TaskT) -> Iterator[str]:
        from magnon_verl.volterra.verilog import names

        fields = dict(task)
        if hole := hole_of(task):
            yield from names.names_from_outside(hole, fields.get("library", ""))
            return
        module = fields.get("module") or fields["top"]
        if module:
            yield module
        yield from names.port_names(fields.get("reference") or "", module)
        yield from fields.get("parameters", ())
        if "tests" in fields and module == fields["top"]:
            yield from names.signals_of_the_dut(fields["tests"])

    @classmethod
    def code_features(cls, task: TaskT, solution: str | None) -> Iterator[frozenset[int]]:
        from magnon_verl.volterra.verilog.fingerprint import fingerprints

        yield from fingerprints(dict(task).get("reference") or "")
        if solution:
            yield from fingerprints("\n".join(b.text for b in code_blocks(solution)) or solution)


def hole_of(task: Task) -> "Hole | None":
    """The lines of the reference that an answer stands for, if it is not a whole design."""
    if not (lines := getattr(task, "hole", None)):
        return None
    from magnon_verl.volterra.verilog.hole import Hole

    fields = dict(task)
    first, last = lines
    top = fields.get("module") or fields["top"]
    return Hole(top, fields["reference"], first, last, fields.get("hole_lead", ""))


def whole_design(task: Task, response: str) -> str:
    """The response or, for a task with a hole, one that holds the reference with it filled in."""
    hole = hole_of(task)
    return hole.completed(response) if hole else response


def with_lazy_fillings(task: Task, answers: Iterable[WrongAnswer]) -> Iterator[WrongAnswer]:
    """These trivial answers and, for a task with a hole, those that put no logic in it."""
    yield from answers
    if hole := hole_of(task):
        yield from hole.lazy_answers()
