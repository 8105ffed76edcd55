"""Judges answers by a testbench, and then by their hardware."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from random import Random

from pyslang.syntax import SyntaxKind

from magnon_verl.core import BudgetExceeded, TaskError, Verdict, WrongAnswer
from magnon_verl.core.native import unmetered
from magnon_verl.volterra.equiv.checker import Checker, distinct_mutants
from magnon_verl.volterra.equiv.prover import PROVED
from magnon_verl.volterra.equiv.second_opinion import overruled, reference_checker
from magnon_verl.volterra.synthesis import as_netlist
from magnon_verl.volterra.testbench import scope
from magnon_verl.volterra.testbench.runner import Runner
from magnon_verl.volterra.testbench.task import TestbenchSettings, TestbenchTask
from magnon_verl.volterra.verilog import gate, mutate
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.extract import extract
from magnon_verl.volterra.verilog.source import Source, nodes

MACRO = re.compile(r"(?m)^[ \t]*`define\s+(\w+)(?:\\\n|[^\n])*\n?")
# Of the budget, which is sized for the slowest testbench.
_PROOF_SHARE = 1 / 3


class Testbench:
    """A task whose testbench passes its reference."""

    def __init__(
        self,
        task: TestbenchTask,
        cpu_s: float,
        reference_cpu_s: float = 300,
        settings: TestbenchSettings | None = None,
    ) -> None:
        self.task, self._cpu_s, self._settings = task, cpu_s, settings or TestbenchSettings()
        self._connections = _connection_kinds(task)
        self._parameters: dict[str, str] = {}
        try:
            self.reference = self._check(task.reference)
            self._parameters = scope.overridden_parameters(
                task.testbench, task.testbench_top, self.reference
            )
            self.reference = self._check(task.reference) if self._parameters else self.reference
        except Rejected as error:
            raise TaskError(f"The testbench does not run with the reference: {error}") from None
        self._runner = Runner(task, self.reference, cpu_s, reference_cpu_s)
        self._checker = self._reference_checker()

    def judge(self, response: str) -> Verdict:
        """The verdict. `details["benchmark_passed"]` is that of the testbench on the source."""
        passed = False
        try:
            design = self._admit(response)
            self._check_ports(design)
            failure = self._runner.failure(gate.for_icarus(design))
            passed = not failure or failure.reason == "unknown_output"
            if self._settings.verdict == "benchmark":
                verdict = failure if failure and not passed else Verdict.passed()
            else:
                verdict = self._judge_hardware(design, failure)
        except Rejected as rejection:
            verdict = rejection.verdict
        details = verdict.details | {"benchmark_passed": passed}
        return verdict.model_copy(update={"details": details})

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
        return distinct_mutants(self._admit(solution), rng, self._checker)

    def _judge_hardware(self, design: Design, failure: Verdict | None) -> Verdict:
        """`failure` is what the testbench made of the source."""
        # A testbench may be too weak to notice.
        if not _mentions_an_output(design) and _mentions_an_output(self.reference):
            raise Rejected("undriven_output", f"`{design.top}` drives none of its outputs.")
        is_untested = failure is not None and failure.reason == "compile_error"
        try:
            opinion = self._opinion(design, is_needed=not failure or is_untested)
            is_proved = opinion is not None and opinion.reason == "proved"
            if failure and not (is_untested or is_proved):
                return failure
            excused = self._differs_at_power_up or (is_untested and not self._netlists_pass)
            if failure and is_proved and excused:
                failure = None
            elif failure or (not is_proved and self._netlists_pass):
                failure = self._runner.failure(as_netlist(design, self._cpu_s))
            elif not opinion and self._reference_netlist:
                as_netlist(design, self._cpu_s)
        except Rejected as rejection:
            if self.task.behavioural or not self._reference_netlist:
                return failure or Verdict.passed()
            return failure if failure and not is_untested else rejection.verdict
        if failure or not opinion:
            return failure or Verdict.passed()
        if opinion.status == "fail":
            return overruled(opinion)
        return opinion.model_copy(update={"reason": "ok"})

    def _opinion(self, design: Design, *, is_needed: bool) -> Verdict | None:
        """The comparison with the reference. After a failure, only a proof is of interest."""
        names = {port.name for port in design.ports}
        if not self._checker or not all(port.name in names for port in self.reference.ports):
            return None
        if is_needed:
            return self._checker.verdict(self._checker.compare(design))
        return self._checker.verdict(PROVED) if self._checker.is_proved(design) else None

    @property
    def _differs_at_power_up(self) -> bool:
        """Whether unstated initial values are all that can make a proved design fail."""
        has_values = self._checker is not None and self._checker.has_initial_values
        return has_values and not self.task.initial_values and self.task.reset_timing

    @cached_property
    def _reference_netlist(self) -> Design | None:
        with unmetered(), suppress(Rejected, BudgetExceeded):
            return as_netlist(self.reference, self._cpu_s)
        return None

    @cached_property
    def _netlists_pass(self) -> bool:
        """False if the testbench needs the source: its delays, its races or its inner signals."""
        with unmetered(), suppress(BudgetExceeded):
            netlist = self._reference_netlist
            return netlist is not None and not self._runner.failure(netlist)
        return False

    def _reference_checker(self) -> Checker | None:
        task, seen = self.task, self._runner.scope
        if not task.check_reference or self._settings.verdict == "benchmark":
            return None
        if seen.has_order and not task.assume:
            return None
        rules = task.model_copy(update={"assume": task.assume or seen.assume})
        cpu_s, score = _PROOF_SHARE * self._cpu_s, self._settings.unproved_score
        return reference_checker(rules, self.reference, cpu_s, score)

    def _admit(self, response: str) -> Design:
        return self._check(extract(response, self.task.top))

    def _check(self, source: str) -> Design:
        """The design, with the library's macros, and those of its modules that it lacks."""
        task = self.task
        macros = "".join(macro[0].rstrip() + "\n" for macro in MACRO.finditer(task.library))
        supplied = Source(task.library)
        own = Source(macros + source).defined() if task.library else []
        modules = [
            supplied.spelling(module)
            for module in supplied.find(SyntaxKind.ModuleDeclaration)
            if module.header.name.valueText not in own
        ]
        library = macros + "\n".join(modules) if modules else ""
        return gate.check(macros + source, task.top, library=library, parameters=self._parameters)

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
