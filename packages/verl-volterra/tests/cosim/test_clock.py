"""Our `Clock` is quicker than cocotb's, and must lose and win the same races."""

TESTS = """
import cocotb, magnon_verl_clock
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ReadOnly, RisingEdge, Timer

async def trace(dut, start, high, start_high):
    dut.clk.value, dut.d.value = 0, 0
    await Timer(7, "ns")
    dut.clk.value = 1
    await Timer(7, "ns")
    dut.clk.value = 0
    await Timer(7, "ns")
    began, seen = get_sim_time("ps"), []

    def note():
        seen.append((get_sim_time("ps") - began, str(dut.clk.value), str(dut.q.value)))

    clock = Clock(dut.clk, 10, "ns", period_high=high)
    start(clock, start_high)
    # These waits end on the clock's edges, where the order of callbacks decides what is seen.
    for step, wait in enumerate([5, 5, 10, 3, 7, 20, 0, 10, 5, 0, 3, 7, 10]):
        await (Timer(wait, "ns") if wait else RisingEdge(dut.clk))
        note()
        dut.d.value = step + 1
    await ReadOnly()
    note()
    await Timer(1, "ns")
    clock.stop()
    await Timer(25, "ns")
    note()
    return seen

@cocotb.test()
async def same_races(dut):
    assert Clock.start is not magnon_verl_clock._stock_start
    for options in [(5, True), (5, False), (3, True), (3, False)]:
        stock = await trace(dut, magnon_verl_clock._stock_start, *options)
        assert len({q for _, _, q in stock}) > 5
        assert await trace(dut, Clock.start, *options) == stock
"""
REGISTER = """module top(input clk, input [3:0] d, output reg [3:0] q);
  always @(posedge clk) q <= d;
endmodule"""


def test_the_clock_races_with_a_test_as_cocotbs_own_does(judge):
    verdict = judge(REGISTER, TESTS)
    assert verdict.status == "pass", verdict
