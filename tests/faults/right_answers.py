"""A right answer for each reward that runs a child process."""

from itertools import count

from magnon_verl.core import Sample

COUNTER = """module counter(input clk, input rst, output reg [3:0] q);
  always @(posedge clk) if (rst) q <= 0; else q <= q + 4'd1;
endmodule
"""
COCOTB_TESTS = """import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge

@cocotb.test()
async def counts(dut):
    cocotb.start_soon(Clock(dut.clk, 10, unit="ns").start())
    dut.rst.value = 1
    await FallingEdge(dut.clk)
    await FallingEdge(dut.clk)
    dut.rst.value = 0
    for step in range(1, 400):
        await FallingEdge(dut.clk)
        assert dut.q.value == step % 16
"""
TESTBENCH = """module tb;
  reg clk = 0, rst = 1; wire [3:0] q; integer step;
  counter dut(clk, rst, q);
  always #1 clk = !clk;
  initial begin
    repeat (2) @(negedge clk);
    if (q !== 0) $fatal;
    rst = 0;
    for (step = 1; step < 400; step = step + 1) begin
      @(negedge clk);
      if (q !== step % 16) $fatal;
    end
    @(negedge clk); @(negedge clk); rst = 1; @(negedge clk);
    if (q !== 0) $fatal;
    $display("all good"); $finish;
  end
endmodule
"""
RTL = {"top": "counter", "reference": COUNTER}
REWRITTEN = "```verilog\n" + COUNTER.replace("q + 4'd1", "q - 4'd15") + "```"
SLOW_SUM = "def total(n):\n    return sum(range(n))\n"

ROWS = {
    "envs.code": (
        {"entry_point": "total", "tests": [{"args": [10**6], "expected": 499999500000}]},
        f"```python\n{SLOW_SUM}```",
    ),
    "infera.lean": (
        {"formal_statement": "theorem t (a b : Nat) : a + b = b + a := by"},
        "```lean\nomega\n```",
    ),
    "metic.asm": (
        {"source": "unsigned f(unsigned x) { return x / 3; }", "function": "f"},
        "```asm\nf:\n movl %edi,%eax\n movl $2863311531,%edx\n imulq %rdx,%rax\n"
        " shrq $33,%rax\n ret\n```",
    ),
    "volterra.cocotb": ({"top": "counter", "tests": COCOTB_TESTS}, REWRITTEN),
    "volterra.equiv": (RTL, REWRITTEN),
    "volterra.ppa": ({**RTL, "objective": "area"}, REWRITTEN),
    "volterra.rtl_drc": ({"top": "counter"}, REWRITTEN),
    "volterra.testbench": ({**RTL, "testbench": TESTBENCH, "pass_pattern": "all good"}, REWRITTEN),
    "volterra.verify": ({**RTL, "variants": 3}, f"```verilog\n{TESTBENCH}```"),
}
_NUMBERS = count()


def right_answer(reward, variant=0):
    """No two are equal, so the cache knows none. Each `variant` is a task to prepare anew."""
    task, response = ROWS[reward]
    numbered = f"Answer № {next(_NUMBERS)}, as asked:\n{response}"
    return Sample(id=reward, reward=reward, task={**task, "variant": variant}, response=numbered)
