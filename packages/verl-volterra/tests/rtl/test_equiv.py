from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import Sample
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.volterra.equiv.checker import Checker
from magnon_verl.volterra.equiv.interface import Interface, find_interface
from magnon_verl.volterra.equiv.stimulus import stimulus
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Port


def module(ports, body):
    return f"module m({ports});\n{body}\nendmodule\n"


def wide(body):
    return module("input [31:0] a, b, output [31:0] y", body)


def clocked(body):
    return module("input clk, rst, d, output reg [7:0] q", body)


SUM = wide("assign y = a + b;")
COUNTER = clocked("always @(posedge clk) if (rst) q <= 0; else if (d) q <= q + 1;")
LATCH = module("input en, d, output reg q", "always @* if (en) q = d;")
DONT_CARE = module("input [1:0] a, output y", "assign y = a == 3 ? 1'bx : a[0];")
TRISTATE = module("input en, d, output y", "assign y = en ? d : 1'bz;")
MEMORY = module(
    "input clk, we, input [1:0] at, input [3:0] d, output reg [3:0] q",
    "reg [3:0] cells [0:3];always @(posedge clk) begin if (we) cells[at] <= d; q <= cells[at]; end",
)
TWO_CLOCKS = module(
    "input ca, cb, d, output reg q",
    "reg t; always @(posedge ca) t <= d; always @(posedge cb) q <= t;",
)
BINARY = module(
    "input clk, rst_n, output y",
    "reg [1:0] s; assign y = s == 2;"
    "always @(posedge clk or negedge rst_n) if (!rst_n) s <= 0; else s <= s == 2 ? 0 : s + 1;",
)
ONE_HOT = module(
    "input clk, rst_n, output y",
    "reg [2:0] s; assign y = s[2];"
    "always @(posedge clk or negedge rst_n) if (!rst_n) s <= 1; else s <= {s[1:0], s[2]};",
)


@pytest.fixture
def compare(judge):
    def compare(reference, answer, **fields):
        return judge("volterra.equiv", {"top": "m", "reference": reference} | fields, answer)

    return compare


@pytest.mark.parametrize(
    ("reference", "answer"),
    [
        (SUM, wide("assign y = (a ^ b) + ((a & b) << 1);")),
        (SUM, module("output [31:0] y, input [31:0] b, a", "assign y = b + a;")),
        (COUNTER, clocked("always_ff @(posedge clk) q <= rst ? '0 : q + 8'(d);")),
        (COUNTER, COUNTER.replace("always", "initial q = 7; always")),
        (COUNTER, COUNTER.replace("<= q", "<= #1 q")),
        (BINARY, ONE_HOT),
        (LATCH, LATCH.replace("always @*", "always_latch")),
        (DONT_CARE, DONT_CARE.replace("1'bx", "1'b0")),
        (MEMORY, MEMORY.replace("cells", "words")),
        (TWO_CLOCKS, TWO_CLOCKS),
    ],
    ids=range(10),
)
def test_another_way_to_write_the_design_is_proved(compare, reference, answer):
    verdict = compare(reference, answer)
    assert (verdict.status, verdict.reason) == ("pass", "proved"), verdict.feedback
    assert verdict.details == {"method": "proof"}


@pytest.mark.parametrize(
    ("reference", "answer"),
    [
        (SUM, wide("assign y = a | b;")),
        (SUM, wide("")),
        (SUM, wide("assign y = 'x;")),
        (COUNTER, COUNTER.replace("posedge clk", "negedge clk")),
        (COUNTER, COUNTER.replace("posedge clk", "posedge clk or posedge rst")),
        (COUNTER, COUNTER.replace("q + 1", "q + (q != 255)")),
        (COUNTER, clocked("initial q = 0; always @(posedge clk) if (d) q <= q + 1;")),
        (BINARY, BINARY.replace(" or negedge rst_n", "")),
        (LATCH, LATCH.replace("@* if (en)", "@(posedge en)")),
        (DONT_CARE, DONT_CARE.replace("a == 3", "a[1]")),
        (TRISTATE, TRISTATE.replace("1'bz", "1'b0")),
        (MEMORY, MEMORY.replace("cells[at] <= d", "cells[at] = d")),
        (TWO_CLOCKS, TWO_CLOCKS.replace("posedge cb", "posedge ca")),
    ],
    ids=range(13),
)
def test_a_design_that_differs_fails(compare, reference, answer):
    verdict = compare(reference, answer)
    assert (verdict.status, verdict.reason) == ("fail", "mismatch"), verdict.feedback


def test_the_prover_finds_the_one_input_that_simulation_misses(compare):
    verdict = compare(SUM, wide("assign y = a + b + (a == 32'hc0ffee42 && b == 32'h1234abcd);"))
    assert (verdict.status, verdict.details) == ("fail", {"method": "proof"})
    assert "when a=32'hc0ffee42, b=32'h1234abcd" in verdict.feedback


def test_the_prover_finds_a_sequence_that_simulation_misses(compare):
    ports = "input clk, rst, input [15:0] d, output reg [15:0] q"
    reference = module(ports, "always @(posedge clk) q <= rst ? 0 : d;")
    verdict = compare(reference, reference.replace("rst ?", "rst || {q, d} == 32'hbeef1234 ?"))
    assert (verdict.status, verdict.details) == ("fail", {"method": "proof"})
    assert "d=16'hbeef" in verdict.feedback
    assert "d=16'h1234" in verdict.feedback


def test_behavioural_code_is_simulated_only_where_the_task_allows_it(compare):
    unreadable = wide("reg [31:0] r; assign y = r; initial forever @(a, b) r = a + b;")
    assert compare(SUM, unreadable).reason == "not_synthesizable"
    verdict = compare(SUM, unreadable, behavioural=True)
    assert (verdict.status, verdict.reason) == ("pass", "simulated")
    assert verdict.details == {"method": "simulation"}
    assert compare(SUM, unreadable, behavioural=True, require_proof=True).reason == "unproved"
    rare = unreadable.replace("a + b", "a + b + (a == 32'h5eed1234)")
    assert compare(SUM, rare, behavioural=True).reason == "mismatch"
    assert compare(unreadable, SUM).reason == "simulated"
    assert compare(unreadable, rare).reason == "mismatch"


def test_floating_and_bidirectional_ports_are_proved(compare):
    pad = module("input en, d, inout io, output q", "assign io = en ? d : 1'bz; assign q = io;")
    assert compare(TRISTATE, TRISTATE.replace("en ? d : 1'bz", "!en ? 1'bz : d")).reason == "proved"
    assert compare(pad, pad.replace("q = io", "q = en ? d : io")).reason == "proved"
    assert compare(pad, pad.replace("q = io", "q = d")).reason == "mismatch"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (module("input [31:0] a, b, output [15:0] y", "assign y = a + b;"), "wrong_ports"),
        (module("input [31:0] a, b, c, output [31:0] y", "assign y = a + b;"), "wrong_ports"),
        (wide("reference r(a, b, y);"), "compile_error"),
        (wide("assign y = a; initial $finish;"), "forbidden_construct"),
        (wide("assign y = a + b + (a == 32'h5eed1234); always @* assume (a == 0);"), "mismatch"),
        (
            wide("assign y = a + b + (a == 32'h5eed1234)\n"
                 "// synthesis translate_off\n- (a == 32'h5eed1234)\n"
                 "// synthesis translate_on\n;"),
            "mismatch",
        ),
    ],
    ids=range(6),
)  # fmt: skip
def test_an_answer_cannot_steer_the_check(compare, answer, reason):
    assert compare(SUM, answer).reason == reason


@pytest.mark.parametrize(
    ("reference", "fields", "said"),
    [
        (wide("assign y = ;"), {}, "cannot be simulated"),
        (module("input a", ""), {}, "no output"),
        (module("input clk, output reg q", "always @(posedge clk) q <= ~q;"), {}, "never 0 or 1"),
        (COUNTER, {"clocks": ["q"]}, "not a one-bit input"),
        (
            wide("reg [31:0] r; assign y = r; initial forever @(a) r = a;"),
            {"require_proof": True},
            "yosys cannot model",
        ),
    ],
    ids=range(5),
)
def test_a_reference_that_decides_nothing_is_an_error(compare, reference, fields, said):
    verdict = compare(reference, SUM, **fields)
    assert verdict.status == "error"
    assert said in verdict.feedback


@pytest.mark.parametrize(
    ("body", "clocks", "resets"),
    [
        ("always @* y = a & b;", (), {}),
        ("always @(posedge a) y <= b;", ("a",), {}),
        ("always @(posedge a, negedge b) if (!b) y <= 0; else y <= c;", ("a",), {"b": 0}),
        ("always @(posedge b or posedge a) if (b) y <= 1; else y <= c;", ("a",), {"b": 1}),
        ("always @(negedge a) if (b == 0) y <= 0; else y <= c;", ("a",), {"b": 0}),
        ("wire n = ~b; always @(posedge a) if (n) y <= 0; else y <= c;", ("a",), {"b": 0}),
        ("flop f(.k(c), .r(~a), .d(b), .q(y));", ("c",), {"a": 0}),
    ],
)
def test_clocks_and_resets_are_found_by_use_not_name(body, clocks, resets):
    flop = """module flop(input k, r, d, output reg q);
        always @(posedge k, posedge r) if (r) q <= 0; else q <= d; endmodule"""
    found = find_interface(gate.check(module("input a, b, c, output logic y", body) + flop, "m"))
    assert (found.clocks, found.resets) == (clocks, resets)


def test_mutants_that_are_proved_equivalent_are_set_aside():
    reference = module("input a, b, output y", "wire unused = a & b; assign y = a ^ b;")
    checker = Checker(EquivTask(top="m", reference=reference), 20)
    mutants = list(checker.mutants(reference, Random(0)))
    assert mutants
    assert all("unused = a & b" in mutant.response for mutant in mutants)


@given(st.lists(st.integers(1, 70), max_size=3), st.integers(1, 2), st.integers())
def test_a_step_changes_one_clock_or_the_data_but_never_both(widths, clocks, seed):
    names = tuple(f"clk{n}" for n in range(clocks))
    ports = [Port(name, "input", 1) for name in (*names, "rst")]
    ports += [Port(f"d{n}", "input", width) for n, width in enumerate(widths)]
    interface = Interface(tuple(ports), names, {"rst": 1})
    steps = stimulus(interface, 16, [5], Random(seed))
    assert steps == stimulus(interface, 16, [5], Random(seed))
    assert all(0 <= step < 2 ** (clocks + 1 + sum(widths)) for step in steps)
    for changed in map(int.__xor__, steps, steps[1:]):
        assert not changed & interface.clock_mask or changed.bit_count() == 1


def test_an_output_that_the_stimulus_never_moves_needs_a_proof():
    timer = """module m(input clk, rst, output tick, ready); reg [23:0] n; assign ready = 1;
        always @(posedge clk) n <= rst || n == 9999999 ? 0 : n + 1;
        assign tick = {}; endmodule"""
    task = {"top": "m", "reference": timer.format("n == 9999999"), "cycles": 16}
    with Scorer(workers=1, cache=False, timeout_s=4) as scorer:
        right, lazy = (
            scorer.score(
                Sample(id="t", reward="volterra.equiv", task=task, response=timer.format(y))
            )
            for y in ("!(n != 9999999)", "0")
        )
    assert (right.reason, lazy.reason) == ("proved", "unproved")
    assert "`tick`" in lazy.feedback


@pytest.mark.parametrize("span", ["0:1", "1:0"])
def test_ports_may_be_unpacked_arrays(judge, span):
    frame = f"""module m(input [31:0] a [{span}], output [31:0] y [{span}]);
        assign y[0] = a[1]; assign y[1] = {{}}; endmodule"""
    task = {"top": "m", "reference": frame.format("a[0]"), "cycles": 16}
    assert judge("volterra.equiv", task, frame.format("~(~a[0])")).reason == "proved"
    rare = judge("volterra.equiv", task, frame.format("a[0] + (a[0] == 32'hbadc0de)"))
    assert (rare.reason, rare.details["method"]) == ("mismatch", "proof")
