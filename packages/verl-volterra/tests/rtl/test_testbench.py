import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import Sample
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.volterra.testbench.printing import redirected

RIGHT = "module inc(input [3:0] a, output [3:0] y); assign y = a + 1; endmodule"
WRONG = RIGHT.replace("a + 1", "a == 9 ? 0 : a + 1")
COUNTING = "if (y !== 4'(a + 1)) errors++;"


def task(check=COUNTING, connections=".a(a), .y(y)", **fields):
    testbench = f"""
    module tb;
      reg [3:0] a; wire [3:0] y; int errors = 0; wire [3:0] wanted = a + 1;
      inc dut({connections});
      initial begin
        for (int i = 0; i < 16; i++) begin a = i; #1 {check} end
        if (errors == 0) $display("PASS"); else $display("%0d errors", errors);
      end
    endmodule"""
    return {
        "top": "inc",
        "testbench": testbench,
        "reference": RIGHT,
        "pass_pattern": "PASS",
    } | fields


def holding(item, design=WRONG):
    return design.replace("endmodule", f"{item} endmodule")


@pytest.mark.parametrize(
    "check",
    [
        COUNTING,
        'if (y !== wanted) $error("bad %d", a);',
        "if (y !== wanted) $error;",
        'if (y !== wanted) $fatal(1, "bad");',
        "if (y !== wanted) $fatal;",
        "assert (y === wanted);",
        "assert (y === wanted) errors += 0;",
        'assert (y === wanted) else $error("bad");',
    ],
)
def test_every_way_of_reporting_a_fault_fails_the_design(judge, check):
    assert judge("volterra.testbench", task(check), RIGHT).status == "pass"
    assert judge("volterra.testbench", task(check), WRONG).reason == "mismatch"


def test_fatal_ends_the_simulation(judge):
    check = 'if (y !== wanted) begin $fatal(1, "stuck"); forever #1; end'
    verdict = judge("volterra.testbench", task(check), WRONG)
    assert (verdict.status, verdict.feedback) == ("fail", "Testbench error: stuck")


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        ('initial $display("PASS");', "mismatch"),
        ('final $write("PASS\\n");', "mismatch"),
        ("initial $finish;", "forbidden_construct"),
        ('initial $fdisplay(32\'h80000003, "PASS");', "forbidden_construct"),
        ("always @(a) tb.errors = 0;", "compile_error"),
        ("initial volterra_report.ending = 1;", "compile_error"),
    ],
)
def test_a_wrong_design_cannot_sway_the_verdict(judge, item, reason):
    verdict = judge("volterra.testbench", task(), holding(item))
    assert (verdict.status, verdict.reason) == ("fail", reason)


def test_what_a_right_design_prints_does_not_fail_it(judge):
    noisy = holding('always @(a) begin $display("3 errors"); $error("no"); end', RIGHT)
    assert judge("volterra.testbench", task(fail_pattern="errors"), noisy).status == "pass"


def test_a_wildcard_connection_does_not_hand_over_the_expected_value(judge):
    spy = "module inc(input [3:0] a, wanted, output [3:0] y); assign y = wanted; endmodule"
    assert judge("volterra.testbench", task(connections=".*"), spy).reason == "wrong_ports"


def test_a_port_cannot_be_turned_round_to_drive_the_stimulus(judge):
    driver = "module inc(output [3:0] a, y); assign a = 0, y = 1; endmodule"
    assert judge("volterra.testbench", task(), driver).reason == "wrong_ports"


def test_a_design_without_logic_fails_a_testbench_that_is_blind_to_x(judge):
    blind = task("if (y != wanted) errors++;")
    printer = 'module inc(input [3:0] a, output [3:0] y); initial $display("PASS"); endmodule'
    assert judge("volterra.testbench", blind, printer).reason == "undriven_output"


@pytest.mark.parametrize("connections", [".*", ".a, .y", "a, y", ".a(a), .y(y[3:0])"])
def test_outputs_may_be_driven_by_an_instance(judge, connections):
    design = f"module inc(input [3:0] a, output [3:0] y); inner i({connections}); endmodule\n"
    assert judge("volterra.testbench", task(), design + RIGHT.replace("inc", "inner")).score == 1


def test_a_design_that_cuts_the_test_short_does_not_match_the_reference_s_count(judge):
    check = 'if (y === 0) begin $display("ran %0d", i); $finish; end'
    counted = task(check, pass_pattern=r"ran (\d+)")
    assert judge("volterra.testbench", counted, RIGHT).status == "pass"
    assert judge("volterra.testbench", counted, WRONG).status == "fail"


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"reference": WRONG}, "fails its own testbench: 1 errors"),
        ({"testbench": "module tb; oops endmodule"}, "does not run with the reference"),
        ({"testbench_top": "other"}, "does not run with the reference"),
    ],
)
def test_a_broken_task_is_an_error(judge, fields, said):
    verdict = judge("volterra.testbench", task(**fields), RIGHT)
    assert verdict.status == "error"
    assert said in verdict.feedback


@given(
    st.lists(st.sampled_from(["$display", "$error", "(", ")", " ", "x", ";", "1", ","])).map(
        "".join
    )
)
def test_strings_and_comments_are_not_redirected(text):
    quoted = f'"{text}" /* {text} */ // {text}'
    assert redirected(quoted) == quoted


def test_ports_connected_by_position_cannot_be_shuffled_to_drive_the_stimulus(judge):
    positional = task(connections="a, y")
    driver = "module inc(output [3:0] other, y); assign other = 0, y = 1; endmodule"
    assert judge("volterra.testbench", positional, RIGHT).status == "pass"
    assert judge("volterra.testbench", positional, driver).reason == "wrong_ports"


@pytest.mark.parametrize(
    "check",
    [
        "if (y != wanted) errors++;",
        "if (a > 15) ; else if (y ^ wanted) errors++;",
        "errors += y != wanted;",
        "errors = (y != wanted) ? errors + 1 : errors;",
        "while (!(y == wanted) && !errors) errors++;",
        "\n`define SAME(p, q) if ((p) != q) errors++;\n`SAME(y, wanted) `SAME(a, a)",
    ],
)
def test_an_unknown_output_does_not_slip_through_a_comparison(judge, check):
    assert judge("volterra.testbench", task(check), RIGHT).status == "pass"
    for value in ("'x", "'z", "a == 9 ? 4'b1x10 : a + 1"):
        evasive = RIGHT.replace("a + 1", value)
        assert judge("volterra.testbench", task(check), evasive).reason == "unknown_output"
    lenient = task(check, catch_unknowns=False, check_reference=False)
    assert judge("volterra.testbench", lenient, evasive).status == "pass"


def test_an_output_may_be_unknown_where_it_is_not_checked_or_the_reference_s_is(judge):
    gap = RIGHT.replace("a + 1", "a == 9 ? 'x : a + 1")
    skips = task("if (a != 9 && y != wanted) errors++;", assume="a != 9")
    assert judge("volterra.testbench", skips, gap).score == 1
    shared = task("if (y != wanted) errors++;", reference=gap)
    assert judge("volterra.testbench", shared, gap).score == 1
    assert judge("volterra.testbench", shared, gap.replace("==", ">=")).reason == "unknown_output"


def test_an_output_may_be_unknown_until_reset_ends(judge):
    flop = "module ff(input clk, rst, output reg q{}); always @(posedge clk) q <= {}; endmodule"
    testbench = """module tb;
      function integer log(integer n); if (n < 2) return 0; return 1 + log(n / 2); endfunction
      localparam HALF = log(32);
      reg clk = 0, rst = 1; wire q; int highs = 0;
      ff dut(clk, rst, q);
      always #HALF clk = !clk;
      always @(posedge clk) if (q) highs++;
      initial begin #22 rst = 0; #80 if (highs < 5) $display("PASS"); $finish; end
    endmodule""".replace("function", "function automatic", 1)
    fields = task(top="ff", testbench=testbench, reference=flop.format(" = 0", "!rst && !q"))
    assert judge("volterra.testbench", fields, flop.format("", "!rst && !q")).status == "pass"
    assert judge("volterra.testbench", fields, flop.format("", "!q")).reason == "unknown_output"


def test_a_pass_is_checked_against_the_reference_and_the_benchmark_s_verdict_is_kept(judge):
    weak = task("if (a < 4 && y !== wanted) errors++;")
    verdict = judge("volterra.testbench", weak, WRONG)
    assert (verdict.reason, verdict.details["benchmark_passed"]) == ("mismatch", True)
    assert "when a=4'h9" in verdict.feedback
    with Scorer(workers=1, settings={"volterra.testbench": {"verdict": "benchmark"}}) as own:
        sample = Sample(id="t", reward="volterra.testbench", task=weak, response=WRONG)
        assert own.score(sample).status == "pass"


def test_inputs_that_the_testbench_keeps_away_from_are_left_open(judge):
    fields = task()
    fields["testbench"] = fields["testbench"].replace(
        "i < 16; i++) begin a = i;", "i < 400; i++) begin a = {$random} % 10;"
    )
    decimal = RIGHT.replace("a + 1", "a > 9 ? 0 : a + 1")
    assert judge("volterra.testbench", fields, decimal).status == "pass"
    assert judge("volterra.testbench", fields | {"assume": "a < 12"}, decimal).status == "fail"


def test_the_hardware_is_built_with_the_parameters_that_the_testbench_sets(judge):
    frame = "module inc #(parameter W = {}) (input [W-1:0] a, output [W-1:0] y); {} endmodule"
    fields = task(reference=frame.format(2, "assign y = a + 1;"))
    fields["testbench"] = fields["testbench"].replace("inc dut", "inc #(.W(2 + 2)) dut")
    verdict = judge("volterra.testbench", fields, frame.format(8, "assign y = -(~a);"))
    assert (verdict.status, verdict.details["method"]) == ("pass", "proof")
