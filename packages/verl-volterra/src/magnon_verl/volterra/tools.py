"""The native tools that Volterra runs, pinned."""

from magnon_verl.core.native import Tool

ICARUS = Tool("icarus", ("iverilog=13_0=h44a529a_1",), ("iverilog", "vvp"))
MAKE = Tool("make", ("make=4.4.1=h1114479_4",), ("make",))
VERILATOR = Tool(
    "verilator", ("verilator=5.052=py311pl5321h11e3653_0",), ("verilator", "verilator_bin")
)
YOSYS = Tool("yosys", ("yosys=0.69=py312h9ee1586_0",), ("yosys", "yosys-abc"))
