"""Mends testbenches that depend on the order in which another simulator runs one time step.

The standard leaves that order open. A mend is kept only if the reference needs it to pass.
"""

from itertools import pairwise, permutations
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.core import TaskError
from magnon_verl.volterra.testbench.bench import Testbench
from magnon_verl.volterra.testbench.mend import Told
from magnon_verl.volterra.testbench.task import TestbenchTask
from magnon_verl.volterra.verilog.design import Design
from magnon_verl.volterra.verilog.source import Source, nodes, tokens

_WAITS = frozenset({"#", "@", "wait"})
_REFERENCE_CPU_S = 20


def settled(task: TestbenchTask, design: Design, told: Told) -> TestbenchTask:
    """The task, with the first mend under which its reference passes, if it needs one."""
    if not fault(task):
        return task
    for mend, said in (
        (_in_source_order, "put blocks that raced on one clock edge in source order"),
        (_late_clocks, "made clock edges follow the stimulus of the same instant"),
        (_late_outputs, "sampled outputs before the design's own changes of the same instant"),
    ):
        mend(source := Source(task.testbench), design)
        mended = task.model_copy(update={"testbench": source.text})
        if mended != task and not fault(mended):
            told(said)
            return mended
    return task


def fault(task: TestbenchTask) -> str | None:
    """Why the reference does not pass."""
    try:
        Testbench(
            task.model_copy(update={"check_reference": False}), _REFERENCE_CPU_S, _REFERENCE_CPU_S
        )
    except TaskError as error:
        return str(error)
    return None


def _in_source_order(source: Source, design: Design) -> None:
    """Join blocks that wait for one edge and share a variable."""
    groups: dict[tuple[int, str], list[Any]] = {}
    for block in source.find(SyntaxKind.AlwaysBlock):
        timed = block.statement
        if timed.kind == SyntaxKind.TimingControlStatement:
            event = "".join(tokens(timed.timingControl))
            if "edge" in event and _WAITS.isdisjoint(tokens(timed.statement)):
                groups.setdefault((block.parent.sourceRange.start.offset, event), []).append(block)
    for blocks in groups.values():
        bodies = [tokens(block.statement.statement) for block in blocks]
        written = [{name for name, after in pairwise(body) if after == "="} for body in bodies]
        if any(written[a] & set(bodies[b]) for a, b in permutations(range(len(blocks)), 2)):
            joined = "\n".join(source.spelling(block.statement.statement) for block in blocks)
            for block in blocks[:-1]:
                source.replace(block, "")
            source.replace(blocks[-1].statement.statement, f"begin\n{joined}\nend")


def _late_clocks(source: Source, design: Design) -> None:
    """Toggle with `<=`, so that new inputs pass through the design's logic before the edge."""
    for assignment in source.find(SyntaxKind.AssignmentExpression):
        match tokens(assignment):
            case [name, "=", "~" | "!", same] if name == same:
                source.replace(assignment, f"{name} <= ~{name}")


def _late_outputs(source: Source, design: Design) -> None:
    """Pass each output through `<=`, for a design that has delays of its own."""
    widths = {port.name: port.width for port in design.ports if port.direction == "output"}
    for number, instantiation in enumerate(source.find(SyntaxKind.HierarchyInstantiation)):
        if instantiation.type.valueText != design.top:
            continue
        stages: list[str] = []
        for instance in nodes(instantiation.instances):
            for port in nodes(instance.connections):
                if port.kind != SyntaxKind.NamedPortConnection or not port.expr:
                    continue
                if width := widths.get(port.name.valueText):
                    early, span = f"volterra_{number}_{len(stages)}", f"[{width - 1}:0]"
                    stages.append(
                        f"wire {span} {early}; reg {span} {early}_late;\n"
                        f"always begin {early}_late <= {early}; @({early}); end\n"
                        f"assign {source.spelling(port.expr)} = {early}_late;\n"
                    )
                    source.replace(port.expr, early)
        source.insert_before(instantiation, "".join(stages))
