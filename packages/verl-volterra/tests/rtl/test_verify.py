"""`volterra.verify`, with the real simulator."""

from random import Random

import pytest

from magnon_verl.core import TaskRow
from magnon_verl.core.data.audit import Auditor
from magnon_verl.volterra.verify.generate import VerifyGenerator, VerifyOptions
from magnon_verl.volterra.verify.model_bench import model_bench
from magnon_verl.volterra.verify.subject import Subject
from magnon_verl.volterra.verify.task import VerifyTask

VERIFY = "volterra.verify"
COUNTER = """
module counter #(parameter LAST = 9) (input clk, rst, en, output reg [3:0] q);
  wire wraps = q == LAST;
  always @(posedge clk)
    if (rst) q <= 0;
    else if (en) q <= wraps ? 0 : q + 1;
endmodule
"""
TASK = {"top": "counter", "reference": COUNTER, "variants": 10}
CHECK = 'if (q !== count) $error("q is %0d", q);'


def bench(check=CHECK, cycles=200, instance="counter dut(.*);", extra=""):
    return f"""
`timescale 1ns/1ps
module tb;
  reg clk = 0, rst = 1, en = 0;
  wire [3:0] q;
  integer count, errors = 0;
  {instance}
  always #5 clk = ~clk;
  always @(posedge clk) count <= rst ? 0 : en ? (count + 1) % 10 : count;
  initial begin
    repeat ({cycles}) begin
      @(posedge clk) #1 {check}
      #6 en = $urandom_range(3) != 0;
      rst = $urandom_range(40) == 0;
    end
    $finish;
  end
  {extra}
endmodule"""


@pytest.fixture
def verify(judge):
    return lambda answer, **task: judge(VERIFY, TASK | task, answer)


@pytest.mark.parametrize(
    "answer",
    [
        bench(),
        bench('if (q !== count) $fatal(1, "wrong");'),
        bench('if (q !== count) $fatal("wrong"); else $display("ERROR: none");'),
        bench("assert (q === count);"),
        bench("sure: assert (q === count) errors = 0; else $fatal;"),
        bench("errors += q !== count;", extra="final if (errors) $error;"),
        bench(instance="counter #(.LAST(4'd9)) dut(clk, rst, en, q);"),
        COUNTER + bench(),
    ],
)
def test_a_thorough_testbench_passes_however_it_reports(verify, answer):
    verdict = verify(answer)
    assert (verdict.status, verdict.score) == ("pass", 1), verdict.feedback


def test_a_short_testbench_earns_its_share_and_hears_of_a_missed_fault(verify):
    verdict = verify(bench(cycles=4))
    assert (verdict.status, verdict.reason) == ("fail", "missed_faults")
    assert 0 < verdict.score == verdict.details["caught"] / 10 < 0.9
    assert "`q`" in verdict.feedback
    assert "but should be" in verdict.feedback
    assert "wraps" not in verdict.feedback
    assert verify(bench(cycles=4), pass_share=verdict.score).status == "pass"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (bench("if (0) $error;"), "missed_faults"),
        (bench("$error;"), "false_alarm"),
        (bench('if (q !== count) $display("volterra alarm: ERROR");'), "no_checks"),
        (bench(instance=""), "no_instance"),
        (bench(instance="counter #(5) dut(.*);"), "wrong_parameters"),
        (bench("if (dut.wraps !== (count == 9)) $error;"), "forbidden_construct"),
        (bench("if (tb.dut.q !== count) $error;"), "forbidden_construct"),
        ("`define IN(x) dut.x\n" + bench("if (`IN(q) !== count) $error;"), "forbidden_construct"),
        (bench(extra="initial force q = 0;"), "forbidden_construct"),
        (bench('if (!$test$plusargs("variant=0")) $error;'), "forbidden_construct"),
        (bench(extra='initial errors = $fopen("sim.vvp", "r");'), "forbidden_construct"),
        (bench(extra="assert property (@(posedge clk) q < 10);"), "compile_error"),
    ],
)
def test_what_tests_nothing_or_looks_past_the_ports_scores_nothing(verify, answer, reason):
    verdict = verify(answer)
    assert (verdict.status, verdict.reason, verdict.score) == ("fail", reason, 0), verdict.feedback


def test_a_testbench_that_looks_once_a_cycle_passes_but_misses_a_wrong_clock_edge(verify):
    verdict = verify(bench().replace("#6 en", "en"))
    assert (verdict.status, verdict.score) == ("pass", 0.9)


def test_relying_on_the_reference_s_unknown_start_is_a_false_alarm(verify):
    verdict = verify(bench(extra='initial #1 if (q !== \'x) $error("known");'))
    assert (verdict.reason, verdict.score) == ("false_alarm", 0)
    assert "a correct netlist" in verdict.feedback
    assert "at 1 ns: known" in verdict.feedback


def test_a_testbench_that_waits_for_ever_on_a_faulty_design_has_not_caught_it(verify):
    stuck = COUNTER.replace("q + 1", "q")
    waiting = "initial begin #20 rst = 0; en = 1; wait (q == 9) $finish; end"
    answer = bench(cycles=0, extra=waiting).replace("$finish;\n  end", "end", 1)
    verdict = verify(answer, faults=[stuck])
    assert (verdict.score, "never ends" in verdict.feedback) == (0, True)
    watched = answer.replace("endmodule", "initial #10000 $fatal; endmodule")
    assert verify(watched, faults=[stuck]).score == 1


def test_a_task_s_own_faults_count_only_if_they_differ_if_only_on_one_input(judge):
    reference = "module m(input [31:0] a, output y); assign y = a[0]; endmodule"
    same, rare = (reference.replace("a[0]", y) for y in ("~(~a[0])", "a[0] ^ a == 32'h5a17c3e1"))
    answer = (
        "module tb; reg [31:0] a; wire y; m dut(a, y);"
        "initial begin a = %s; #1 if (y !== a[0]) $error; end endmodule"
    )
    task = {"top": "m", "reference": reference, "faults": [same, rare]}
    missed = judge(VERIFY, task, answer % "1")
    assert missed.details == {"caught": 0, "faulty": 1}
    assert "5a17c3e1" in missed.feedback
    assert judge(VERIFY, task, answer % "32'h5a17c3e1").score == 1


def test_a_task_s_other_correct_designs_must_be_correct_and_must_be_passed(verify):
    started = COUNTER.replace("[3:0] q", "[3:0] q = 7")
    picky = bench(extra="initial #1 if (q === 7) $error;")
    assert verify(picky).status == "pass"
    assert "another correct design" in verify(picky, alternatives=[started]).feedback
    broken = verify(bench(), alternatives=[COUNTER.replace("q + 1", "q + 2")])
    assert (broken.status, "alternatives.0 is not correct" in broken.feedback) == ("error", True)


def test_packages_submodules_arrays_parameters_and_open_outputs_are_supported(judge):
    reference = """
    package ops; typedef enum logic [1:0] {ADD, SUB, AND} op_t; endpackage
    module half #(parameter W = 1) (input [W-1:0] a, b, output [W-1:0] half);
      assign half = a & b;
    endmodule : half
    module unit import ops::*; #(parameter W = 2)
        (input op_t op, input [W-1:0] data [0:1], output logic signed [W-1:0] y);
      wire [W-1:0] both, sum;
      half #(W) inner(.a(data[0]), .b(data[1]), .half(both));
      adder #(W) given(data[0], data[1], sum);
      always_comb case (op) ADD: y = sum; SUB: y = data[0] - data[1]; AND: y = both;
        default: y = 'x; endcase
    endmodule"""
    library = (
        "module adder #(W = 1) (input [W-1:0] a, b, output [W-1:0] s); assign s = a + b; endmodule"
    )
    task = {"top": "unit", "reference": reference, "library": library, "parameters": {"W": 5}}
    task["variants"] = 8
    answer = model_bench(Subject(VerifyTask(**task)), cycles=200)
    verdict = judge(VERIFY, task, answer)
    assert verdict.details == {"caught": 8, "faulty": 8}, verdict.feedback
    assert judge(VERIFY, task, answer.replace("==?", "===")).reason == "false_alarm"


@pytest.mark.parametrize("family", ["compare", "fifo"])
def test_generated_solutions_pass_and_their_prompts_hide_the_design(scorer, family):
    draft = VerifyGenerator().draft(Random(family), VerifyOptions(families=family))
    row = TaskRow(id=family, reward=VERIFY, task=draft.task.model_dump(mode="json"))
    verdict = scorer.score(row.answered(draft.solution))
    assert verdict.status == "pass", verdict.feedback
    assert "endmodule" not in draft.prompt


def test_mutants_of_a_solution_do_not_pass(scorer):
    draft = VerifyGenerator().draft(Random(0), VerifyOptions(families="operator"))
    task = draft.task.model_dump(mode="json")
    row = TaskRow(id="t", reward=VERIFY, task=task, prompt=draft.prompt, solution=draft.solution)
    finding = Auditor(scorer, mutants=4).audit(row)
    assert (finding.problems, finding.killed) == ((), 4)


def test_a_folder_of_verilog_gives_sound_verify_and_optimise_tasks(cli, tmp_path):
    (tmp_path / "counter.sv").write_text(COUNTER)
    tasks = tmp_path / "tasks.jsonl"
    assert (
        cli("data", "import", "rtl", tmp_path, "-o", tasks, "kinds=[verify,optimise]").status == 0
    )
    rows = map(TaskRow.model_validate_json, tasks.read_text().splitlines())
    kinds = {row.tags["kind"]: row.reward for row in rows}
    assert kinds == {"verify": VERIFY, "optimise": "volterra.ppa"}
    outcome = cli("audit", tasks, "--mutants", 3, "--workers", 1)
    assert outcome.status == 0, outcome.out + outcome.err
