"""Designs whose netlist, or whose model in the prover, could say less than their source."""

import pytest

from magnon_verl.volterra.equiv.checker import Checker
from magnon_verl.volterra.equiv.task import EquivTask

PORTS = "input clk, rst, en, input [3:0] d, output logic [3:0] q"
ENABLED = "always @(posedge clk) if (rst) q <= 0; else if (en) q <= d;"
BUFFER = "assign q = en ? d : 4'bz;"
BUFFERS = [
    "always_comb if (en) q = d; else q = 'z;",
    "always @* begin q = 4'bzzzz; if (en) q = d; end",
    "always @* case (en) 0: q = 'bz; default: q = d; endcase",
    "assign q = !en ? {4{1'bz}} : d;",
    "assign q = !en ? 4'hZ : d;",
    "bufif1 each[3:0] (q, d, en);",
    "assign q = en && rst ? d : en ? d : 'z;",
    "wire [3:0] off = 'z; assign q = en ? d : off;",
]
FLOATS = """
import cocotb
from cocotb.triggers import Timer

@cocotb.test()
async def floats(dut):
    for en, wanted in (1, "0101"), (0, "ZZZZ"):
        dut.en.value, dut.d.value, dut.rst.value = en, 5, 0
        await Timer(1, "ns")
        assert str(dut.q.value) == wanted
"""


def module(body, ports=PORTS):
    return f"module m({ports});\n{body}\nendmodule\n"


def verdicts(reference, *answers, ports=PORTS, **fields):
    task = EquivTask(top="m", reference=module(reference, ports), cycles=64, **fields)
    checker = Checker(task, 2)
    return [checker.judge(module(answer, ports)) for answer in answers]


def reasons(*designs, **fields):
    return [verdict.reason for verdict in verdicts(*designs, **fields)]


@pytest.mark.parametrize("buffer", BUFFERS)
def test_an_output_floats_however_its_z_is_written(judge, buffer):
    assert reasons(BUFFER, buffer) == ["proved"]
    assert reasons(buffer, BUFFER, "assign q = d;") == ["proved", "mismatch"]
    verdict = judge("volterra.cocotb", {"top": "m", "tests": FLOATS}, module(buffer))
    assert verdict.status == "pass", verdict.feedback


def test_a_z_in_a_register_is_compared():
    reference = "always @(posedge clk) q <= en ? d : 4'bz;"
    right = "always @(posedge clk) if (en) q <= d; else q <= 'z;"
    assert reasons(reference, right, "always @(posedge clk) q <= d;") == ["simulated", "mismatch"]


@pytest.mark.parametrize(
    "answer",
    [
        "logic [3:0] t = ~d; assign q = t;",
        "initial q = ~d;",
        "wire [3:0] n = ~d; reg [3:0] t = n[3:0]; assign q = t;",
        "logic [3:0] n = 0; always @* n = ~d; logic [3:0] t = n; assign q = t;",
    ],
)
def test_an_initial_value_is_no_assignment(answer):
    (verdict,) = verdicts("assign q = ~d;", answer)
    assert verdict.reason == "not_synthesizable"
    assert "use `assign`, in: " in verdict.feedback


@pytest.mark.parametrize(
    "answer",
    [
        "logic [3:0] t = {$bits(d){1'b1}}; assign q = d ^ t;",
        "struct packed { logic [1:0] d, en; } t = '{d: 3, en: 3}; assign q = d ^ t;",
        """reg [3:0] t [16]; integer i; initial for (i = 0; i < 16; i++) t[i] = ~i;
        assign q = t[d];""",
        "reg [3:0] t [16]; initial for (int d = 0; d < 16; d++) t[d] = ~d; assign q = t[d];",
        'reg [3:0] t; initial begin t = 15; $monitor("%d", d); end assign q = d ^ t;',
    ],
)
def test_a_constant_initial_value_is_hardware(answer):
    assert reasons("assign q = ~d;", answer) == ["proved"]


def test_another_initial_value_is_seen_before_the_first_reset():
    reference, other = (f"initial q = {value}; {ENABLED}" for value in (5, 6))
    assert reasons(reference, other, ENABLED) == ["mismatch", "proved"]
    assert reasons(reference, other, initial_values=False) == ["proved"]


def test_a_reference_that_starts_itself_does_not_match_everything():
    reference = """reg [1:0] t; assign q = en ? t : 0;
        always @(posedge clk) case (t) 0: t <= 1; 1: t <= 2; default: t <= 0; endcase"""
    right = reference.replace("en ? t : 0", "!en ? 0 : t")
    assert reasons(reference, right, "assign q = 0;") == ["proved", "mismatch"]


def test_a_memory_with_negative_addresses_does_not_match_everything():
    reference = """reg [3:0] t [-2:1]; always @(posedge clk) t[$signed(d[1:0])] <= d;
        assign q = t[$signed({en, rst})];"""
    wrong = reference.replace("-2:1", "0:1").replace("$signed(d[1:0])] <= d", "d[1:0]] <= d")
    assert reasons(reference, wrong) == ["mismatch"]


def test_two_registers_never_share_a_name():
    memory = "reg [3:0] t [4]; always @(posedge clk) if (en) t[d[1:0]] <= d;"
    twin = r"reg [3:0] \t[0] ; always @(posedge clk) \t[0] <= ~d;"
    answer = rf"{memory} {twin} assign q = d[3:2] == 0 ? \t[0] : t[d[3:2]];"
    assert reasons(f"{memory} assign q = t[d[3:2]];", answer) == ["not_synthesizable"]


def test_an_unused_register_does_not_stand_in_for_a_renamed_one():
    ports = "input clk, input [11:0] a, b, output reg [23:0] z"
    reference = "reg [11:0] u, v; always @(posedge clk) begin u <= a; v <= b; z <= u * v; end"
    answer = """reg [11:0] p, v, u; wire [11:0] none = 0; always @(posedge clk) begin
        p <= a + (a + b == 2886 && b * 3 == 4275); v <= b; z <= (p | u & none) * v; u <= a; end"""
    assert reasons(reference, answer, ports=ports) != ["proved"]
