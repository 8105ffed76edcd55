from random import Random

from magnon_verl.volterra.equiv.formal import distinct_mutants, proved_equivalent
from magnon_verl.volterra.verilog import gate

NAND = "module m(input a, b, output y); assign y = ~(a & b); endmodule"


def test_two_texts_are_proved_equivalent_only_if_they_are():
    assert proved_equivalent(NAND, NAND.replace("~(a & b)", "~a | ~b"), "m")
    assert not proved_equivalent(NAND, NAND.replace("&", "|"), "m")
    assert not proved_equivalent(NAND, "module m(", "m")
    assert next(distinct_mutants(gate.check(NAND, "m"), NAND, Random(0))).response != NAND
