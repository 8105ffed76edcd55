import json
from itertools import islice
from pathlib import Path
from random import Random

import pytest

from magnon_verl.core import Sample, TaskError
from magnon_verl.volterra.equiv.checker import Checker
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.equiv.tracer import Tracer
from magnon_verl.volterra.generate import FAMILIES
from magnon_verl.volterra.verilog import mutate

CASES = [json.loads(line) for line in Path(__file__).with_name("hardware_cases.jsonl").open()]
PORTS = "input clk, rst, en, input [3:0] d, output logic [3:0] q"
ENABLED = "always @(posedge clk) if (rst) q <= 0; else if (en) q <= d;"
ASYNCHRONOUS = ENABLED.replace("posedge clk", "posedge clk, posedge rst")
GATED = """logic open; always @* if (!clk) open = en || rst; wire gated = clk & open;
    always @(posedge gated) q <= rst ? 0 : d;"""
RIPPLE = """always @(posedge clk, posedge rst) if (rst) q[0] <= 0; else q[0] <= ~q[0];
    for (genvar i = 1; i < 4; i++)
        always @(negedge q[i-1], posedge rst) if (rst) q[i] <= 0; else q[i] <= ~q[i];"""
STACK = """logic [3:0] words [4]; logic [1:0] top;
    always @(posedge clk) if (rst) top <= 0; else if (en) begin
        words[top] <= d; top <= top + 1; end
    assign q = words[d[1:0]];"""


def module(body, ports=PORTS):
    return f"module m({ports});\n{body}\nendmodule\n"


def reason(reference, answer, ports=PORTS, **fields):
    checker = Checker(EquivTask(top="m", reference=module(reference, ports), **fields), 20)
    return checker.judge(module(answer, ports)).reason


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_each_labelled_design_gets_its_verdict(scorer, case):
    verdict = scorer.score(Sample.model_validate(case))
    assert verdict.status == ("pass" if case["expect"] == "pass" else "fail"), verdict.feedback
    assert verdict.reason not in ("simulated", "unproved", "verifier_crash")


@pytest.mark.parametrize(
    ("reference", "answer"),
    [
        (ENABLED, GATED),
        ("always @(posedge clk, posedge rst) if (rst) q <= 0; else q <= q + 1;", RIPPLE),
        ("always @* if (en) q = d;", "assign q = en ? d : q;"),
        (ASYNCHRONOUS, "always @(posedge clk, posedge rst) begin if (en) q <= d; "
                       "if (rst) q <= 0; end"),
        (ASYNCHRONOUS, "always @(posedge clk, posedge rst) q <= rst ? 0 : en ? d : q;"),
        (STACK, STACK.replace("words", "cells").replace("top", "at")),
        ("assign q = ~d;", "always_ff @(d) q <= ~d;"),
        ("assign q = d * {en, rst};", "assign q = {en, rst} * d;"),
    ],
    ids=["gated clock", "ripple counter", "loop", "reset last", "ternary", "memory", "always_ff",
         "commuted"],
)  # fmt: skip
def test_other_hardware_with_the_same_behaviour_is_proved(reference, answer):
    assert reason(reference, answer) == "proved"


@pytest.mark.parametrize("body", [ASYNCHRONOUS, GATED, RIPPLE, STACK], ids=range(4))
def test_no_mutant_that_icarus_tells_apart_is_proved(body):
    task = EquivTask(top="m", reference=module(body), cycles=16)
    checker = Checker(task, 20)
    tracer = Tracer(task, checker.reference, checker.interface, [])
    reasons = set()
    for mutant in islice(mutate.mutants(checker.reference, Random(0)), 12):
        verdict = checker.judge(mutant.response)
        reasons.add(verdict.reason)
        if verdict.reason == "proved":
            assert tracer.compare(checker.admit(mutant.response), "", 20).reason == "simulated"
    assert "mismatch" in reasons


def test_an_answer_must_be_right_whatever_it_powers_up_as():
    toggles = "always @(posedge clk) q <= q ^ d;"
    assert reason(f"initial q = 0; {toggles}", toggles) == "mismatch"
    assert reason(f"initial q = 5; {toggles}", toggles, initial_values=False) == "proved"
    wrong = toggles.replace("^", "|")
    assert reason(f"initial q = 5; {toggles}", wrong, initial_values=False) == "mismatch"


def test_either_kind_of_reset_passes_only_where_the_task_leaves_it_open():
    assert reason(ASYNCHRONOUS, ENABLED) == "mismatch"
    assert reason(ASYNCHRONOUS, ENABLED, reset_timing=False) == "proved"
    assert reason(ENABLED, ASYNCHRONOUS, reset_timing=False) == "proved"
    assert reason(ENABLED, ENABLED.replace("<= 0", "<= 1"), reset_timing=False) == "mismatch"


def test_what_a_reset_leaves_behind_can_be_left_open():
    stale = "always @(posedge clk) if (!rst && en) q <= d;"
    assert reason(stale, ENABLED) == "mismatch"
    assert reason(stale, ENABLED, survives_reset=False) == "proved"
    assert reason(stale, ENABLED.replace("<= d", "<= ~d"), survives_reset=False) == "mismatch"


def test_an_assumption_holds_in_every_cycle():
    decimal = ENABLED.replace("<= d", "<= d > 9 ? 0 : d")
    assert reason(ENABLED, decimal) == "mismatch"
    assert reason(ENABLED, decimal, assume="d < 10") == "proved"
    assert reason(ENABLED, decimal, assume="d < 11") == "mismatch"


@pytest.mark.parametrize(
    ("assume", "said"),
    [("d > 3 && d < 2", "No input"), ("q == 0", "inputs only"), ("e == 1", "undeclared")],
)
def test_a_bad_assumption_is_a_broken_task(assume, said):
    with pytest.raises(TaskError, match=said):
        reason(ENABLED, ENABLED, assume=assume)


def test_a_large_memory_is_proved_at_its_ports_and_otherwise_simulated():
    ports = "input clk, en, input [11:0] at, input [7:0] d, output logic [7:0] q"
    ram = "logic [7:0] words [4096]; always @(posedge clk) if (en) words[at] <= d; else q <= {};"
    reference, fields = ram.format("words[at]"), {"ports": ports, "cycles": 100}
    assert reason(reference, ram.format("~(~words[at])"), **fields) == "proved"
    assert reason(reference, ram.format("words[at] + 1"), **fields) == "mismatch"
    assert reason(reference, reference.replace("words", "cells"), **fields) == "simulated"


def test_packages_structs_and_type_parameters_come_from_the_task():
    library = "package p; typedef struct packed { logic [1:0] high, low; } pair_t; endpackage"
    frame = """module m #(parameter type T = logic) (input T a, output T y);
        assign y = {}; endmodule"""
    reference = frame.format("'{high: a.low, low: a.high}")
    task = EquivTask(top="m", reference=reference, library=library, parameters={"T": "p::pair_t"})
    checker = Checker(task, 20)
    assert checker.judge(frame.format("{a[1:0], a[3:2]}")).reason == "proved"
    assert checker.judge(frame.format("a")).reason == "mismatch"


def test_a_module_may_instantiate_itself():
    tree = """module m #(parameter N = 8) (input [N-1:0] a, output y);
        if (N == 1) assign y = a; else begin
            wire low, high; assign y = low | high;
            m #(N / 2) left(a[N/2-1:0], low); m #(N - N / 2) right(a[N-1:N/2], high);
        end endmodule"""
    checker = Checker(EquivTask(top="m", reference=tree), 20)
    assert checker.judge(module("assign y = |a;", "input [7:0] a, output y")).reason == "proved"


def test_a_fault_too_deep_to_find_is_not_paid_in_full():
    late = f"""logic [23:0] age; always @(posedge clk) age <= rst ? 0 : age + 1;
        {ENABLED.replace("(en)", "(en && age != 9999999)")}"""
    task = EquivTask(top="m", reference=module(ENABLED), cycles=16)
    verdict = Checker(task, 1, unproved_score=0.5).judge(module(late))
    assert (verdict.reason, verdict.score) == ("simulated", 0.5)


@pytest.mark.parametrize("seed", [5, 6])
def test_a_fifo_with_names_of_its_own_that_does_not_write_in_reset_is_proved(seed):
    reference = FAMILIES["fifo"](Random(seed)).source
    answer = reference.replace("if (writing) memory", "if (0) memory").replace(
        "if (writing) tail", "if (writing) memory[tail] <= din; if (writing) tail"
    )
    for old, new in (("memory", "cells"), ("head", "first"), ("tail", "last")):
        answer = answer.replace(old, new)
    checker = Checker(EquivTask(top="fifo", reference=reference, survives_reset=False), 20)
    assert checker.judge(answer).reason == "proved"
    assert checker.judge(answer.replace("<= din", "<= din | 1")).reason == "mismatch"


@pytest.mark.parametrize("declared", ["p, q", "q, p"])
@pytest.mark.parametrize("product", ["p * q", "q * p"])
def test_a_product_of_renamed_registers_is_proved_in_either_order(declared, product):
    def design(x, y, declared, product):
        return f"""module m(input clk, input [11:0] a, b, output reg [23:0] z);
            reg [11:0] {declared};
            always @(posedge clk) begin {x} <= a; {y} <= b; z <= {product}; end endmodule"""

    checker = Checker(EquivTask(top="m", reference=design("u", "v", "u, v", "u * v")), 5)
    assert checker.judge(design("p", "q", declared, product)).reason == "proved"
    assert checker.judge(design("q", "p", declared, product)).reason == "proved"
    rare = design("p", "q", declared, f"{product} + (p == 12'habc && q == 12'h123)")
    assert checker.judge(rare).reason != "proved"
