import itertools

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource


@cocotb.test()
@cocotb.parametrize(pauses=[[0], [1, 1, 0]])
async def words_arrive_once_and_in_order(dut, pauses):
    Clock(dut.clk, 10, "ns").start()
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst)
    sink.set_pause_generator(itertools.cycle(pauses))
    dut.rst.value = 1
    await ClockCycles(dut.clk, 2)
    dut.rst.value = 0
    await source.send(bytes(range(7, 250, 11)))
    for word in range(7, 250, 11):
        assert (await sink.recv()).tdata == bytes([word])
    await ClockCycles(dut.clk, 4)
    assert sink.empty()
