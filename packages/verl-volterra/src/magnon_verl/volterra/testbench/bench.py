"""Runs answers under one testbench."""

import re
import resource
from collections.abc import Iterator
from pathlib import Path
from random import Random

from pyslang.syntax import SyntaxKind

from magnon_verl.core import BudgetExceeded, TaskError, Verdict, WrongAnswer
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.equiv.checker import distinct_mutants
from magnon_verl.volterra.equiv.interface import find_interface
from magnon_verl.volterra.simulate import simulate
from magnon_verl.volterra.testbench import unknowns
from magnon_verl.volterra.testbench.printing import ALARM, redirected
from magnon_verl.volterra.testbench.task import TestbenchTask
from magnon_verl.volterra.verilog import gate, icarus, mutate
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.source import Source, nodes

_REPORTER = Path(__file__).with_name("report.sv").read_text()
_REPORT, _TESTBENCH = "volterra_report.txt", "volterra_testbench.sv"
# The budget must fit the slowest task. An answer that hangs on a quick one need not use it all.
_LEAST_SHARE, _LEAST_CPU_S, _TIMES_REFERENCE = 1 / 12, 5.0, 20
_LINES_SHOWN = 8


class Testbench:
    """A testbench that is known to compile and to end."""

    def __init__(self, task: TestbenchTask, cpu_s: float, reference_cpu_s: float = 300) -> None:
        self.task = task
        self._text = redirected(task.testbench)
        self._connections = _connection_kinds(task)
        started = _children_cpu_s()
        try:
            self.reference = gate.check(task.reference, task.top)
            text = self._text
            if task.catch_unknowns:
                self._text = unknowns.watched(text)
                resets = find_interface(self.reference).resets
                text = unknowns.with_resets_logged(self._text, task.top, resets)
            report, self._unknowns = self._run(text, self.reference, reference_cpu_s, _TESTBENCH)
        except (Rejected, BudgetExceeded) as error:
            raise TaskError(f"The testbench does not run with the reference: {error}") from None
        needed = _TIMES_REFERENCE * (_children_cpu_s() - started)
        self._cpu_s = min(cpu_s, max(_LEAST_SHARE * cpu_s, _LEAST_CPU_S, needed))
        self._captures = self._success(report)
        if self._captures is None:
            raise TaskError(f"The reference fails its own testbench: {_excerpt(report)}")

    def judge(self, response: str) -> Verdict:
        """Pass if the testbench reports what it reports for the reference."""
        try:
            design = gate.admit(response, self.task.top)
            self._check_ports(design)
            # A testbench may be too weak to notice.
            if not _mentions_an_output(design) and _mentions_an_output(self.reference):
                raise Rejected("undriven_output", f"`{design.top}` drives none of its outputs.")
            report, undecided = self._run(self._text, design, self._cpu_s)
        except Rejected as rejection:
            return rejection.verdict
        if self._success(report) != self._captures:
            return Verdict.fail("mismatch", _excerpt(report))
        if (time := undecided.beyond(self._unknowns)) is not None:
            feedback = f"An output is x or z when the testbench checks it, at {time:g} ns."
            return Verdict.fail("unknown_output", feedback)
        return Verdict.passed()

    def trivial_answers(self) -> Iterator[WrongAnswer]:
        """Modules whose outputs are undriven, constant or unknown."""
        empty, *constants = mutate.constants(self.reference)
        yield from (empty, *constants)
        outputs = [port.name for port in self.reference.ports if port.direction == "output"]
        opening, end, fence = empty.response.rpartition("endmodule")
        unknown = "".join(f"assign {name} = 'x;\n" for name in outputs)
        yield WrongAnswer(opening + unknown + end + fence, "every output unknown")

    def mutants(self, solution: str, rng: Random) -> Iterator[WrongAnswer]:
        """Mutants of a solution, without those that are proved to match the reference."""
        return distinct_mutants(gate.admit(solution, self.task.top), rng)

    def _check_ports(self, design: Design) -> None:
        directions = {port.name: port.direction for port in self.reference.ports}
        wildcard = SyntaxKind.WildcardPortConnection in self._connections
        # Connected by position, an output in the place of an input would drive the stimulus.
        if SyntaxKind.OrderedPortConnection in self._connections and (
            [port.direction for port in design.ports] != list(directions.values())
        ):
            order = ", ".join(directions)
            raise Rejected("wrong_ports", f"`{design.top}` needs its ports in this order: {order}.")
        for port in design.ports:
            # `.*` would hand a port of the answer's own invention any signal of the testbench.
            if port.name not in directions and wildcard:
                raise Rejected("wrong_ports", f"`{design.top}` has no port `{port.name[:60]}`.")
            if (wanted := directions.get(port.name, port.direction)) != port.direction:
                raise Rejected("wrong_ports", f"`{port.name}` must be an {wanted}.")

    def _run(
        self, testbench: str, design: Design, cpu_s: float, *also_shown: str
    ) -> tuple[str, unknowns.Unknowns]:
        sources = {
            "volterra_report.sv": _REPORTER,
            _TESTBENCH: testbench + "\n`default_nettype wire\n",
            "volterra_design.sv": design.text,
        }
        with sandbox.scratch() as folder:
            for name, text in self.task.files.items():
                (folder / name).write_text(text)
            icarus.build(
                folder,
                sources,
                ["volterra_report", self.task.testbench_top],
                shown=["volterra_design.sv", *also_shown],
                limits=sandbox.Limits(cpu_s=cpu_s),
            )
            report = simulate(folder, _REPORT, cpu_s)
            return report, unknowns.Unknowns.read((folder / unknowns.LOG).read_text())

    def _success(self, report: str) -> tuple[str, ...] | None:
        failed = self.task.fail_pattern and re.search(self.task.fail_pattern, report)
        passed = re.search(self.task.pass_pattern, report)
        return passed.groups() if passed and not failed and ALARM not in report else None


def _connection_kinds(task: TestbenchTask) -> set[SyntaxKind]:
    """How the testbench connects the design's ports: by name, by position or with `.*`."""
    source = Source(task.testbench)
    return {
        connection.kind
        for instantiation in source.find(SyntaxKind.HierarchyInstantiation)
        if instantiation.type.valueText == task.top
        for instance in nodes(instantiation.instances)
        for connection in nodes(instance.connections)
    }


def _mentions_an_output(design: Design) -> bool:
    """Whether anything but a bare declaration names an output."""
    source = Source(design.text)
    used = source.find(SyntaxKind.IdentifierName, SyntaxKind.IdentifierSelectName)
    names = {node.identifier.valueText for node in used}
    names |= {node.name.valueText for node in source.find(SyntaxKind.NamedPortConnection)}
    names |= {n.name.valueText for n in source.find(SyntaxKind.Declarator) if n.initializer}
    outputs = {port.name for port in design.ports if port.direction != "input"}
    return bool(names & outputs or source.find(SyntaxKind.WildcardPortConnection))


def _excerpt(report: str) -> str:
    lines = [line.strip()[:200] for line in report.split("\n") if line.strip()]
    if len(lines) > _LINES_SHOWN:
        lines[_LINES_SHOWN - 2 : -1] = ["..."]
    return "\n".join(lines) or "The testbench ended without reporting success."


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
