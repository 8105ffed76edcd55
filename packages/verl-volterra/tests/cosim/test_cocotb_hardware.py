from textwrap import dedent

import pytest

WIRE = "module top(input [7:0] a, output [7:0] y); assign y = a; endmodule"
FLIPPED = WIRE.replace("y = a", "y = a ^ 1")
HEAD = "import cocotb\nfrom cocotb.clock import Clock\nfrom cocotb.triggers import *\n"


def one_test(body):
    lines = dedent(body).strip().replace("\n", "\n    ")
    return f"{HEAD}@cocotb.test()\nasync def t(dut):\n    {lines}\n"


COPIES = one_test("""
    for a in (3, 200):
        dut.a.value = a
        await Timer(1, "ns")
        assert int(dut.y.value) == a
""")
OLD_STYLES = {
    "fork": one_test("""
        async def drive():
            dut.a.value = 6
        await cocotb.fork(drive()).join()
        await Timer(0)
        assert dut.y.value == 6
    """),
    "arithmetic": one_test("""
        dut.a.value = 6
        await Timer(1, units="ns")
        assert dut.y.value + 1 == 7 and 2 * dut.y.value == 12 and dut.y.value & 1 == 0
        assert dut.y.value >> 1 == 3 and dut.y.value < 7 and dut.y.value - dut.a.value == 0
        assert dut.y.value[1].integer + dut.y.value.integer == 7
    """),
    "handles": one_test("""
        dut.a <= 4
        await Timer(1, "ns")
        assert dut.y == 4
        dut.a = 6
        await Timer(1, "ns")
        assert dut.y == 6
    """),
    "generators": HEAD + dedent("""
        from cocotb.result import ReturnValue, TestFailure
        @cocotb.coroutine
        def read(dut):
            yield Timer(1, "ns")
            raise ReturnValue(int(dut.y.value))
        @cocotb.test()
        def t(dut):
            dut.a.value = 6
            if (yield read(dut)) != 6:
                raise TestFailure("wrong")
    """),
}  # fmt: skip


@pytest.mark.parametrize("style", OLD_STYLES)
def test_a_test_for_cocotb_1_tells_a_right_design_from_a_wrong_one(judge, style):
    verdict = judge(WIRE, OLD_STYLES[style])
    assert verdict.status == "pass", verdict.feedback
    assert judge(FLIPPED, OLD_STYLES[style]).reason == "mismatch"


def test_a_name_that_cocotb_has_lost_is_a_broken_task(judge):
    verdict = judge(WIRE, one_test("dut.a.value = 1\ncocotb.scheduler.add(Timer(1))"))
    assert verdict.status == "error"
    assert "has no cocotb.scheduler (line 7)" in verdict.feedback


def test_a_failed_assertion_names_its_line_and_values(judge):
    said = "line 9: `assert int(dut.y.value) == a`, with dut.y.value = 2, a = 3"
    assert said in judge(FLIPPED, COPIES).feedback


def test_without_a_reference_the_tests_still_see_the_hardware(judge):
    streamed = WIRE.replace("assign y = a", "wire [7:0] t = {<<{a}}; assign y = {<<{t}}")
    assert judge(streamed, COPIES).status == "pass"
    clocked = WIRE.replace("y = a", "y = $time < 1000 ? a : 0")
    assert judge(clocked, COPIES).reason == "not_synthesizable"
    assert judge(clocked, COPIES, behavioural=True).status == "pass"
    holds = one_test("""
        for level, a in ((0, 1), (1, 1), (1, 2)):
            dut.clk.value, dut.a.value = level, a
            await Timer(1, "ns")
        assert dut.y.value == 1
    """)
    flop = "module top(input clk, input [7:0] a, output reg [7:0] y); always {} y <= a; endmodule"
    assert judge(flop.format("@(posedge clk)"), holds).status == "pass"
    assert judge(flop.format("@(clk) if (clk)"), holds).reason == "mismatch"


@pytest.mark.parametrize("with_reference", [False, True])
def test_tests_may_look_at_parameters_and_inner_signals(judge, with_reference):
    design = WIRE.replace("assign y = a;", "parameter W = 8; wire [7:0] t = ~a; assign y = ~t;")
    task = {"reference": design} if with_reference else {}
    tests = one_test("""
        dut.a.value = 1
        await Timer(1, "ns")
        assert dut.W.value == 8 and dut.t.value == 254
    """)
    assert judge(design, tests, **task).status == "pass"
    assert judge(design.replace("~", ""), tests, **task).status == "fail"


def test_a_pass_is_checked_against_the_reference_unless_the_task_says_not_to(judge):
    rare = WIRE.replace("y = a", "y = a == 77 ? 0 : a")
    verdict = judge(rare, COPIES, reference=WIRE)
    assert verdict.reason == "mismatch"
    assert "when a=8'h4d" in verdict.feedback
    assert judge(rare, COPIES, reference=WIRE, check_reference=False).status == "pass"
    assert judge(rare, COPIES, reference=WIRE, assume="a != 77").status == "pass"


def test_a_netlist_takes_data_that_changes_with_the_clock_as_its_source_does(judge):
    design = """module top(input clk, input signed [7:0] a, b, output reg [8:0] y);
        always @(posedge clk) y <= $unsigned(a) < $unsigned(b) ? 0 : ((a ^ b) + 1 & 255) * 2;
    endmodule"""
    tests = one_test("""
        for a, b in ((9, 3), (200, 5), (1, 130), (77, 70)):
            dut.clk.value = 0
            await Timer(1, "ns")
            dut.clk.value, dut.a.value, dut.b.value = 1, a, b
            await Timer(1, "ns")
            assert dut.y.value == (a >= b) * ((a ^ b) + 1) * 2
    """)
    assert judge(design, tests, behavioural=True).status == "pass"
    assert judge(design, tests).status == "pass"
