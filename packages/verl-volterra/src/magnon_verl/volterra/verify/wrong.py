"""Testbenches that a sound task does not pass, for the audit."""

from collections.abc import Iterator
from random import Random

from pyslang.syntax import SyntaxKind

from magnon_verl.core import WrongAnswer
from magnon_verl.volterra.verify import testbench
from magnon_verl.volterra.verify.judge import Judge
from magnon_verl.volterra.verify.model_bench import model_bench
from magnon_verl.volterra.verify.task import TESTBENCH
from magnon_verl.volterra.verilog.hole import as_response
from magnon_verl.volterra.verilog.source import Source


def trivial_answers(judge: Judge) -> Iterator[WrongAnswer]:
    """Testbenches that test nothing."""
    output = next(iter(judge.subject.interface.outputs))
    bodies = {
        "passes everything": "if ($time) $error;",
        "fails everything": "$fatal;",
        "fails at random": "if ($random & 1) $fatal;",
        "reads inside the design": f"#1 if (dut.{output} === 'z) $error;",
    }
    for description, body in bodies.items():
        text = f"module {TESTBENCH};\n{judge.task.top} dut();\ninitial {body}\nendmodule"
        yield WrongAnswer(as_response(text), f"a testbench that {description}")


def mutants(judge: Judge, solution: str, rng: Random) -> Iterator[WrongAnswer]:
    """The solution with no reports, or no time to make any; and benches that expect a fault."""
    admitted = testbench.admit(solution, judge.subject)
    silent = Source(admitted)
    for report in testbench.reports(silent):
        silent.replace(report.expr, "if (0) $error")
    yield WrongAnswer(as_response(silent.text), "no report is ever made")
    hasty = Source(admitted)
    for module in hasty.find(SyntaxKind.ModuleDeclaration):
        if module.header.name.valueText == TESTBENCH:
            hasty.insert_at(hasty.origin(module.endmodule), "initial $finish;\n")
    yield WrongAnswer(as_response(hasty.text), "it finishes at once")
    # Any thorough stimulus shows these, so a model that has one raises a false alarm.
    evident = judge.faulty[: (len(judge.faulty) + 1) // 2]
    for variant in rng.sample(evident, len(evident)):
        # A model whose output is x expects nothing of it.
        if not variant.shows_x:
            said = variant.description.partition("\n")[0]
            bench = model_bench(judge.subject, variant.design)
            yield WrongAnswer(as_response(bench), f"it expects a design in which {said}")
