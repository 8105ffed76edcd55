"""Judges whether a design synthesizes cleanly."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.core import Budget, BudgetExceeded, Verdict, WrongAnswer
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.rtl_drc.netlist import Bit, Finding, Netlist
from magnon_verl.volterra.rtl_drc.task import RtlDrcTask
from magnon_verl.volterra.synthesis import reading, yosys
from magnon_verl.volterra.verilog import gate, mutate
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.flatten import parse, quoted

_ADVICE = {
    "multiple_drivers": "More than one driver on {}: assign each signal in one place.",
    "combinational_loop": "A combinational loop runs through {}: break it with a register.",
    "latch": "A latch is inferred for {}: assign a value on every path, or give a default first.",
    "undriven_output": "Nothing drives all of {}, so an output is undefined.",
}
_PLANTED = {
    "multiple_drivers": "wire planted; assign planted = cause; assign planted = ~cause;",
    "combinational_loop": "wire planted; assign planted = ~(planted & cause);",
    "latch": "reg planted; always @* if (cause) planted = datum;",
    "undriven_output": "wire planted;",
}
# The reader passes over these in silence.
_SIMULATION_ONLY = {SyntaxKind.WaitStatement: "wait"}
_PROOF = re.compile(r"^SAT proof finished - (no )?model found", re.M)
_MOST_ENABLES = 256
_READER_ERROR = re.compile(r"^design\.sv:(\d+):\d+: error: (.*?)(?: \(ignore with.*)?$", re.M)
_LOOP = re.compile(r"^Warning: found logic loop.*\n((?: +.*\n)+)", re.M)


def judge(task: RtlDrcTask, response: str, budget: Budget) -> Verdict:
    """The verdict. Its reason is the gravest rule that is broken; the feedback has them all."""
    try:
        design = gate.admit(response, task.top)
        if all(port.direction == "input" for port in design.ports):
            raise Rejected("undriven_output", f"`{task.top}` has no output, so it is no circuit.")
        findings = list(_findings(design, task, budget))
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
    return Verdict.fail(rules[0], "\n".join(lines))


def trivial_answers(task: RtlDrcTask, solution: str | None) -> Iterator[WrongAnswer]:
    """Designs without logic. Constant outputs are clean, so the rules alone make a weak task."""
    try:
        design = gate.admit(solution or "", task.top)
    except Rejected:
        design = gate.check(f"module {task.top}(output y); endmodule", task.top)
    return mutate.constants(design)


def mutants(task: RtlDrcTask, solution: str, rng: Random) -> Iterator[WrongAnswer]:
    """The solution, wrapped in a module that breaks one rule."""
    design = gate.admit(solution, task.top)
    inner = re.sub(rf"(?<![\w$.]){re.escape(task.top)}(?![\w$])", "wrapped", design.text)
    rules = [rule for rule in _PLANTED if not task.waives(rule, "planted")]
    for rule in rng.sample(rules, len(rules)):
        wrapper = (
            f"module {task.top}(input cause, datum, output effect);\n"
            f"wrapped inside_it();\n{_PLANTED[rule]}\nassign effect = planted;\nendmodule"
        )
        yield WrongAnswer(mutate.fenced(inner + wrapper), f"a planted {rule}")


def _findings(design: Design, task: RtlDrcTask, budget: Budget) -> Iterator[Finding]:
    _refuse_simulation_only(design)
    with sandbox.scratch() as folder:
        read = reading(folder, "design", design, *["--ignore-timing"] * task.waives("delay"))
        limits = sandbox.Limits(budget.cpu_s, budget.memory_mb, output_bytes=2**24)
        commands = [*read, "write_json netlist.json", "check -force-detailed-loop-check"]
        result = yosys(folder, commands, limits)
        if result.exceeded:
            raise BudgetExceeded("Synthesis used up its budget.", result.exceeded)
        if not result.ok:
            raise Rejected("not_synthesizable", _complaints(result.output, design))
        module = json.loads((folder / "netlist.json").read_bytes())["modules"]["design"]
        netlist = Netlist.model_validate(module)
        always_open: set[Bit] = set()
        if (enables := netlist.latch_enables()) and not task.waives("latch"):
            limits = replace(limits, cpu_s=budget.cpu_s / 4)
            always_open = _always_high(folder, read, enables, limits)
    yield from netlist.findings(always_open)
    for loop in _LOOP.findall(result.output):
        yield "combinational_loop", re.findall(r"wire \\(\S+)", loop)


def _always_high(
    folder: Path, read: list[str], enables: dict[Bit, tuple[str, int]], limits: sandbox.Limits
) -> set[Bit]:
    """An `if` chain that covers every case without an `else` leaves a latch that never closes."""
    asked = list(enables.items())[:_MOST_ENABLES]
    proofs = [f"sat -prove {wire}[{index}] 1 w:{wire} %cie*" for _, (wire, index) in asked]
    outcomes = _PROOF.findall(yosys(folder, [*read, *proofs], limits).output)
    return {bit for (bit, _), proved in zip(asked, outcomes, strict=False) if proved}


def _refuse_simulation_only(design: Design) -> None:
    tree = parse(design.text)
    found: list[Any] = []
    tree.root.visit(lookup_table=dict.fromkeys(_SIMULATION_ONLY, found.append))
    if found:
        where = quoted(found[0].sourceRange.start, tree.sourceManager)
        what = _SIMULATION_ONLY[found[0].kind]
        raise Rejected("not_synthesizable", f"`{what}` cannot be synthesized{where}")


def _complaints(log: str, design: Design) -> str:
    lines = design.text.split("\n")
    found = [
        f"{message}, in: {lines[int(number) - 1].strip()[:160]}"
        for number, message in _READER_ERROR.findall(log)[:3]
    ]
    return "\n".join(["The design cannot be synthesized.", *found])
