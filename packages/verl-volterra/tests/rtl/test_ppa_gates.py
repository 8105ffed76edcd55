"""The gates that are measured compute what the design does, whatever its wording."""

from functools import reduce
from operator import and_, xor
from random import Random

import pytest

from magnon_verl.volterra.equiv.interface import find_interface
from magnon_verl.volterra.equiv.simulation import trace
from magnon_verl.volterra.ppa.gates import Kind
from magnon_verl.volterra.ppa.judge import score_of
from magnon_verl.volterra.ppa.netlist import read_netlist
from magnon_verl.volterra.ppa.task import BASE, WORST_PASS
from magnon_verl.volterra.verilog import gate

OPERATORS = "+ - * + - * & | ^ ~^ < <= > >= == != && || << >> >>>"
OPERANDS = ("a", "b", "c", "d", "s", "a[3:1]", "$signed(b)", "4'd11", "3'sd5", "1")
INPUTS = "input [4:0] a, b, input signed [3:0] c, d, input [1:0] s"
SELECTIONS = """
always @* case (s) 2: p = a; 0, 3: p = b + 1; default: p = c; endcase
always @* casez (a) 5'b1????: q = b; 5'b?1???: q = c; 5'b??1?0: q = d; default: q = 7; endcase
always @* if (s == 1 || s == 2) r = a; else if (s != 0) r = b; else if (s == 0) r = a[s];
"""


def expression(rng, depth):
    if not depth:
        return rng.choice(OPERANDS)
    left, right = (expression(rng, rng.randrange(depth)) for _ in "lr")
    if rng.random() < 0.2:
        return f"({rng.choice('-~!&^|')}{left})"
    if rng.random() < 0.2:
        return f"(s == {rng.randrange(4)} ? {left} : {right})"
    return f"({left} {rng.choice(OPERATORS.split())} {right})"


def evaluated(netlist, interface, vector):
    def value(bit):
        return values[bit >> 1] ^ bit & 1

    values = []
    for number, (kind, operands) in enumerate(netlist.gates.nodes):
        if name := netlist.inputs.get(2 * number):
            port, index = name.rstrip("]").split("[")
            values.append(vector >> interface.inputs[port].offset + int(index) & 1)
        else:
            operator, start = (and_, 1) if kind == Kind.AND else (xor, 0)
            values.append(reduce(operator, map(value, operands), start))
    bits = (f"{f.name}[{k}]" for f in interface.outputs.values() for k in range(f.width))
    return "".join(str(value(netlist.outputs[bit])) for bit in bits)[::-1]


@pytest.mark.parametrize("network", ["ripple", "brent_kung", "sklansky"])
@pytest.mark.parametrize("extra", ["a", "a / 5'd3 + {b[3:0], 1'b1} % 5'd7"])
def test_random_logic_computes_what_the_simulator_does(network, extra):
    rng = Random(network + extra)
    values = [extra, *(expression(rng, 3) for _ in range(60))]
    ports = "".join(f", output [{rng.randint(1, 11)}:0] y{n}" for n in range(len(values)))
    body = "".join(f"assign y{n} = {value};\n" for n, value in enumerate(values))
    source = f"module m({INPUTS}, output reg [4:0] p, q, r{ports});{SELECTIONS}{body}endmodule"
    design = gate.check(source, "m")
    interface = find_interface(design)
    netlist = read_netlist(design, network, 60)
    assert not netlist.storage
    vectors = [0, 2**20 - 1, *(rng.getrandbits(20) for _ in range(30))]
    expected = trace(design, interface, vectors, 60)
    assert [evaluated(netlist, interface, vector) for vector in vectors] == expected


def test_the_score_falls_with_the_cost_and_is_flat_within_the_noise():
    rng = Random(0)
    scores = [score_of(2**power, 0.03) for power in sorted(rng.uniform(-4, 4) for _ in range(500))]
    assert scores == sorted(scores, reverse=True)
    assert WORST_PASS < scores[-1] < BASE < scores[0] < 1
    assert {score_of(ratio, 0.03) for ratio in (0.975, 1, 1.025)} == {BASE}
