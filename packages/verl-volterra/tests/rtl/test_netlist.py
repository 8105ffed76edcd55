import os
import signal
from random import Random

import pytest
from pyslang.ast import ScriptSession

from magnon_verl.core import BudgetExceeded
from magnon_verl.volterra.equiv.lanes import LANES, Logic
from magnon_verl.volterra.netlist import gates, shell
from magnon_verl.volterra.netlist.aig import Aig
from magnon_verl.volterra.synthesis import synthesize
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Rejected

BINARY = (
    *("+", "-", "*", "/", "%", "**", "&", "|", "^", "~^", "&&", "||", "==", "!=", "===", "!=="),
    *("<", "<=", ">", ">=", "<<", ">>", "<<<", ">>>"),
)
EXPRESSIONS = [
    *(f"a {operator} b" for operator in BINARY),
    *(f"{operator}a" for operator in ("-", "~", "!", "&", "|", "^", "~&", "~|", "~^")),
    *("a[b]", "a[b +: 2]", "b ? a : -a", "$countones(a)", "$onehot(a)", "$onehot0(b)"),
]


def circuit_of(text):
    return gates.build(synthesize(gate.check(text, "m"), 20), Aig())


@pytest.mark.parametrize("seed", range(12))
def test_every_operator_gives_what_the_language_says(seed):
    rng = Random(seed)
    widths = {name: rng.randint(2, 4) for name in "ab"} | {"y": rng.randint(1, 7)}
    signs = {"a": seed & 1, "b": seed >> 1 & 1, "y": 0}
    kinds = {name: f"logic {'signed' * signs[name]} [{widths[name] - 1}:0]" for name in "aby"}
    outputs = "".join(f", output {kinds['y']} y{n}" for n in range(len(EXPRESSIONS)))
    body = "".join(f"assign y{n} = {text};\n" for n, text in enumerate(EXPRESSIONS))
    header = f"module m(input {kinds['a']} a, input {kinds['b']} b{outputs});"
    circuit = circuit_of(f"{header}\n{body}endmodule")
    drawn = [{name: rng.getrandbits(widths[name]) for name in "ab"} for _ in range(24)]
    frame = {unknown: rng.getrandbits(LANES) for unknown in circuit.unknowns}
    for name in "ab":
        for bit in range(widths[name]):
            lanes = sum((values[name] >> bit & 1) << lane for lane, values in enumerate(drawn))
            frame[circuit.aig.variable("input", name, bit)] = lanes
    session = ScriptSession()
    for name in "aby":
        session.eval(f"{kinds[name]} {name};")
    for number, text in enumerate(EXPRESSIONS):
        bits = Logic(circuit.aig, circuit.outputs[f"y{number}"]).ones(frame)
        for lane, values in enumerate(drawn):
            for statement in (f"a = {values['a']}", f"b = {values['b']}", f"y = {text}"):
                session.eval(statement)
            wanted = session.eval("y").value
            if not wanted.hasUnknown:
                got = sum((lanes >> lane & 1) << bit for bit, lanes in enumerate(bits))
                assert got == int(wanted), (text, kinds, values)


def test_a_word_that_feeds_its_own_other_bits_holds_no_state():
    circuit = circuit_of("""module m(input [7:0] g, p, output [8:0] c);
        assign c = {g | p & c[7:0], 1'b0}; endmodule""")
    assert circuit.registers == []


@pytest.mark.parametrize(
    "body",
    [
        "always @(posedge clk) begin wait (d); q <= d; end",
        "always begin @(posedge clk) q <= 0; @(posedge clk) q <= 1; end",
        "always #5 q = ~q;",
        "initial begin q = 0; #10 q = 1; end",
        "always @(posedge clk) q <= $time > 9;",
    ],
)
def test_what_only_a_simulator_can_do_has_no_netlist_and_its_line_is_named(body):
    with pytest.raises(Rejected) as raised:
        circuit_of(f"module m(input clk, d, output reg q);\n{body}\nendmodule")
    assert raised.value.reason == "not_synthesizable"
    assert body in str(raised.value)


def test_yosys_stays_warm_and_comes_back_after_a_limit_or_a_kill():
    wire = "module m(input a, output y); assign y = a; endmodule"
    slow = """module m(input [31:0] a, output logic [31:0] y);
        always @* begin y = 0; for (int i = 0; i < 90000; i++) if (a > i) y += a; end endmodule"""
    circuit_of(wire)
    first = shell.yosys()._process.pid
    circuit_of(wire)
    assert shell.yosys()._process.pid == first
    with pytest.raises(BudgetExceeded):
        synthesize(gate.check(slow, "m"), 0.05)
    assert circuit_of(wire).outputs
    process = shell.yosys()._process
    os.killpg(process.pid, signal.SIGKILL)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert circuit_of(wire).outputs
