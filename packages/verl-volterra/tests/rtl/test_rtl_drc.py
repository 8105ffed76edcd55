import pytest

from magnon_verl.core import TaskRow
from magnon_verl.core.data.audit import Auditor

LATCH = "reg held; always @* if (a) held = b; assign y = held;"
HELPERS = """
module inverter(input i, output o); assign o = ~i; endmodule
module idle(input i, output o); endmodule
"""


def module(body):
    return f"module m(input clk, a, b, input [1:0] s, output logic y);\n{body}\nendmodule{HELPERS}"


@pytest.fixture
def check(judge):
    return lambda body, *waivers: judge(
        "volterra.rtl_drc", {"top": "m", "waivers": list(waivers)}, module(body)
    )


@pytest.mark.parametrize(
    "body",
    [
        "assign y = a & b;",
        "always @* begin y = 0; if (a) y = b; end",
        "always @* case (s) 0: y = a; 1: y = b; 2: y = 0; 3: y = 1; endcase",
        "always_comb casez (s) 2'b1?: y = a; 2'b0?: y = b; endcase",
        "always @* case (s) 0: y = a; default: y = 1'bx; endcase",
        "always @* if (a) y = b; else if (!a) y = s[0];",
        "always @* begin y = 0; for (integer i = 0; i < 2; i = i + 1) y = y ^ s[i]; end",
        "always @* if (s == 0) y = b; else if (s == 1) y = a; else if (s > 1) y = 0;",
        "reg [1:0] v; assign y = ^v; always @* if (s < 2) v = s; else if (s[1]) v = {a, b};",
        "always @(posedge clk) if (a) y <= ~y;",
        "initial y = 0; always @(posedge clk or negedge b) if (!b) y <= 0; else y <= a;",
        'always @(posedge clk) begin y <= a; $display("%b", a); end',
        "wire [2:0] c; assign c = {c[1:0] & s, a}; assign y = c[2];",
        "wire bus; assign bus = a ? b : 1'bz; assign bus = !a ? s[0] : 1'bz; assign y = bus;",
        "reg cells [0:3]; always @(posedge clk) if (a) cells[s] <= b; assign y = cells[s];",
        "reg [3:0] v; always @(posedge clk) v[0] <= a; always @(posedge clk) v[1] <= v[0];"
        "assign y = v[1];",
        "reg t; always @* begin y = 0; if (a) begin t = ~b; y = t; end end",
        "reg [3:0] v; always @* begin v = 0; v[s] = a; y = v[2]; end",
        "inverter i(a, y);",
    ],
)
def test_clean_designs_pass(check, body):
    verdict = check(body)
    assert verdict.status == "pass", verdict.feedback


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (LATCH, "latch"),
        ("always_comb if (a) y = b;", "latch"),
        ("always @* if (s == 0) y = b; else if (s == 1) y = a; else if (s > 2) y = 0;", "latch"),
        ("always @* if (a && !a) y = b;", "latch"),
        (
            "reg [1:0] v; assign y = ^v; always @* if (s < 2) v = s; else if (s[1]) v[0] = a;",
            "latch",
        ),
        ("always_latch if (a) y = b;", "latch"),
        ("always @* case (s) 0: y = a; 1: y = b; endcase", "latch"),
        ("always @* (* full_case *) case (s) 0: y = a; 1: y = b; endcase", "latch"),
        ("assign y = a ? b : y;", "combinational_loop"),
        ("always @* y = y ^ a;", "combinational_loop"),
        ("wire t; inverter i(y, t); assign y = t & a;", "combinational_loop"),
        ("wire t; assign t = y; assign y = t;", "combinational_loop"),
        ("wire t; assign t = a; assign t = b; assign y = t;", "multiple_drivers"),
        ("wire t; assign t = a & b; assign t = 0; assign y = t;", "multiple_drivers"),
        ("always @(posedge clk) y <= a; always @(posedge clk) y <= b;", "multiple_drivers"),
        ("always @* y = a; always @* y = b;", "multiple_drivers"),
        ("wire t; inverter i(a, t); inverter j(b, t); assign y = t;", "multiple_drivers"),
        ("", "undriven_output"),
        ("wire t; assign y = t & a;", "undriven_output"),
        ("idle i(a, y);", "undriven_output"),
        ("inverter i(.o(y));", "undriven_output"),
        ("assign #2 y = a;", "not_synthesizable"),
        ("initial forever @(a) y = a;", "not_synthesizable"),
        ("always @(posedge clk) begin wait (a); y <= b; end", "not_synthesizable"),
    ],
)
def test_each_broken_rule_is_named(check, body, reason):
    verdict = check(body)
    assert (verdict.status, verdict.reason) == ("fail", reason), verdict.feedback


def test_one_undriven_bit_of_an_output_is_found(judge):
    design = "module m(input a, output [1:0] y); assign y[0] = a; endmodule"
    assert "`y`" in judge("volterra.rtl_drc", {"top": "m"}, design).feedback


def test_a_waiver_covers_only_its_rule_and_signals(check):
    assert check(LATCH, "latch").status == "pass"
    assert check(LATCH, "latch:he*").status == "pass"
    assert check(LATCH, "latch:other", "combinational_loop").reason == "latch"
    assert check("assign #2 y = a;", "delay").status == "pass"


def test_a_misspelt_waiver_is_refused(check):
    verdict = check(LATCH, "latches")
    assert verdict.status == "error"
    assert "'latches' names no rule" in verdict.feedback


def test_a_clean_wrong_design_scores_below_a_dirty_right_one(judge):
    weights = {"volterra.equiv": 0.7, "volterra.rtl_drc": 0.3}
    task = {"top": "m", "reference": module("assign y = a;")}
    dirty = judge(weights, task, module("wire t; assign t = a; assign t = a & a; assign y = t;"))
    clean = judge(weights, task, module("assign y = ~a;"))
    assert (dirty.status, dirty.score, clean.status, clean.score) == ("pass", 0.76, "fail", 0.3)


@pytest.mark.parametrize("weight", [0.5, 0.8])
def test_weights_that_let_the_rules_outweigh_function_are_refused(judge, weight):
    weights = {"volterra.equiv": 1 - weight, "volterra.rtl_drc": weight}
    task = {"top": "m", "reference": module("assign y = a;")}
    verdict = judge(weights, task, task["reference"])
    assert verdict.status == "error"
    assert "score" in verdict.feedback


def test_the_audit_kills_planted_faults_and_constant_outputs(scorer):
    solution = f"```verilog\n{module('assign y = a;')}```"
    row = TaskRow(id="t", reward="volterra.rtl_drc", task={"top": "m"}, solution=solution)
    finding = Auditor(scorer).audit(row)
    assert (finding.mutants, finding.killed) == (4, 4)
    assert finding.sound, finding.problems


@pytest.mark.parametrize("lazy", ["assign y = 0;", "assign y = a;", "assign y = b & 0;"])
def test_a_stub_earns_less_than_a_near_miss_with_a_latch(judge, lazy):
    weights = {"volterra.equiv": 0.7, "volterra.rtl_drc": 0.3}
    task = {"top": "m", "reference": module("assign y = a & b;")}
    near_miss = module("reg t; always @* if (a) t = b; assign y = t;")
    assert judge(weights, task, module(lazy)).score < judge(weights, task, near_miss).score
    assert judge("volterra.rtl_drc", task, module(lazy)).reason == "no_logic"


def test_a_forgotten_output_costs_less_than_constant_ones(judge):
    frame = "module m(input a, b, output y, z); {} endmodule"
    task = {"top": "m", "reference": frame.format("assign y = a & b, z = a | b;")}
    forgetful, stub = (
        judge("volterra.rtl_drc", task, frame.format(body))
        for body in ("assign y = a & b;", "assign y = 0, z = 0;")
    )
    assert (forgetful.status, forgetful.score, stub.score) == ("fail", 0.1, 0)


def test_a_constant_is_clean_where_the_reference_is_one(judge):
    task = {"top": "m", "reference": module("assign y = a | ~a;")}
    assert judge("volterra.rtl_drc", task, module("assign y = 1;")).status == "pass"
