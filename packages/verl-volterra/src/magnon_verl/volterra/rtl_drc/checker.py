"""Judges whether a design synthesizes cleanly."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from random import Random
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.core import Budget, BudgetExceeded, Verdict, WrongAnswer
from magnon_verl.core.native import unmetered
from magnon_verl.volterra.equiv import solver
from magnon_verl.volterra.equiv.miter import Miter
from magnon_verl.volterra.netlist import gates, model
from magnon_verl.volterra.netlist.aig import Aig, TooLarge
from magnon_verl.volterra.netlist.model import Bit
from magnon_verl.volterra.rtl_drc import effort
from magnon_verl.volterra.rtl_drc.netlist import Finding, Netlist
from magnon_verl.volterra.rtl_drc.task import BEST_FAIL, RtlDrcTask
from magnon_verl.volterra.synthesis import elaborate, synthesize
from magnon_verl.volterra.verilog import gate, mutate
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.flatten import parse, quoted

_ADVICE = {
    "multiple_drivers": "More than one driver on {}: assign each signal in one place.",
    "combinational_loop": "A combinational loop runs through {}: break it with a register.",
    "latch": "A latch is inferred for {}: assign a value on every path, or give a default first.",
    "undriven_output": "Nothing drives all of {}, so an output is undefined.",
    "no_logic": "The logic leaves out {}: a clean design must also do the work.",
}
_PLANTED = {
    "multiple_drivers": "wire planted; assign planted = cause; assign planted = ~cause;",
    "combinational_loop": "wire planted; assign planted = ~(planted & cause);",
    "latch": "reg planted; always @* if (cause) planted = datum;",
    "undriven_output": "wire planted;",
}
_DELAYS = (SyntaxKind.DelayControl, SyntaxKind.Delay3)
_MOST_ENABLES = 256
_LOOP = re.compile(r"^Warning: found logic loop.*\n((?: +.*\n)+)", re.M)


def judge(task: RtlDrcTask, response: str, budget: Budget) -> Verdict:
    """The verdict. Its reason is the gravest rule that is broken; the feedback has them all."""
    try:
        design = _admit(task, response)
        if all(port.direction == "input" for port in design.ports):
            raise Rejected("undriven_output", f"`{task.top}` has no output, so it is no circuit.")
        findings, attempted = _examine(design, task, budget)
    except Rejected as rejection:
        return rejection.verdict
    broken: dict[str, set[str]] = {}
    for rule, names in findings:
        if not any(task.waives(rule, name) for name in names or [""]):
            broken.setdefault(rule, set()).add(f"`{min(names, key=len)}`" if names else "a signal")
    if not broken:
        return Verdict.passed("The design synthesizes cleanly.")
    rules = [rule for rule in _ADVICE if rule in broken]
    lines = (_ADVICE[rule].format(", ".join(sorted(broken[rule])[:8])) for rule in rules)
    return Verdict.fail(rules[0], "\n".join(lines), score=BEST_FAIL * attempted)


def trivial_answers(task: RtlDrcTask, solution: str | None) -> Iterator[WrongAnswer]:
    """Designs without logic."""
    try:
        design = _admit(task, solution or "")
    except Rejected:
        design = gate.check(f"module {task.top}(output y); endmodule", task.top)
    return mutate.constants(design)


def mutants(task: RtlDrcTask, solution: str, rng: Random) -> Iterator[WrongAnswer]:
    """The solution, wrapped in a module that breaks one rule."""
    design = _admit(task, solution)
    inner = re.sub(rf"(?<![\w$.]){re.escape(task.top)}(?![\w$])", "wrapped", design.text)
    rules = [rule for rule in _PLANTED if not task.waives(rule, "planted")]
    for rule in rng.sample(rules, len(rules)):
        wrapper = (
            f"module {task.top}(input cause, datum, output effect);\n"
            f"wrapped inside_it();\n{_PLANTED[rule]}\nassign effect = planted;\nendmodule"
        )
        yield WrongAnswer(mutate.fenced(inner + wrapper), f"a planted {rule}")


def _admit(task: RtlDrcTask, response: str) -> Design:
    return gate.admit(response, task.top, library=task.library, parameters=task.parameters)


def _examine(design: Design, task: RtlDrcTask, budget: Budget) -> tuple[list[Finding], float]:
    """The rules that are broken, and how much of the work the design attempts."""
    if not task.waives("delay"):
        _refuse_delays(design)
    commands = ["write_json netlist.json", "check -force-detailed-loop-check"]
    folder, log = elaborate(design, commands, budget.cpu_s)
    module = json.loads((folder / "netlist.json").read_bytes())["modules"]["design"]
    netlist = Netlist.model_validate(module)
    hardware = model.Netlist.from_json(module)
    always_open: set[Bit] = set()
    if (enables := netlist.latch_enables()) and not task.waives("latch"):
        always_open = _always_high(hardware, enables, budget.cpu_s / 4)
    findings, attempted = list(netlist.findings(always_open)), 0.0
    for loop in _LOOP.findall(log):
        findings.append(("combinational_loop", re.findall(r"wire \\(\S+)", loop)))
    with suppress(TooLarge):
        circuit = gates.build(hardware, Aig())
        needs = _needs(task.model_dump_json(), budget.cpu_s)
        has_inputs = any(port.direction != "output" for port in design.ports)
        for port in effort.omissions(circuit, needs, has_inputs=has_inputs):
            findings.append(("no_logic", [port]))
        attempted = effort.attempted(circuit, needs)
    return findings, attempted


@lru_cache(maxsize=64)
def _needs(task_json: str, cpu_s: float) -> effort.Needs | None:
    """None without a reference that synthesizes."""
    task = RtlDrcTask.model_validate_json(task_json)
    with unmetered(), suppress(Rejected, BudgetExceeded, TooLarge):
        if task.reference:
            netlist = synthesize(_admit(task, task.reference), cpu_s)
            return effort.Needs.of(gates.build(netlist, Aig()))
    return None


def _always_high(netlist: model.Netlist, enables: set[Bit], cpu_s: float) -> set[Bit]:
    """An `if` chain that covers every case without an `else` leaves a latch that never closes."""
    asked = sorted(enables, key=str)[:_MOST_ENABLES]
    try:
        circuit = gates.build(replace(netlist, outputs={"enables": asked}), Aig())
    except TooLarge:
        return set()
    return {
        bit
        for bit, literal in zip(asked, circuit.outputs["enables"], strict=True)
        if solver.is_never_true(Miter(circuit.aig, literal ^ 1, {}), cpu_s / len(asked))
    }


def _refuse_delays(design: Design) -> None:
    tree = parse(design.text)
    found: list[Any] = []
    tree.root.visit(lookup_table=dict.fromkeys(_DELAYS, found.append))
    if found:
        where = quoted(found[0].sourceRange.start, tree.sourceManager)
        raise Rejected("not_synthesizable", f"A delay cannot be synthesized{where}")
