module alu_tb;
  logic [7:0] y;
  alu dut (.op(alu_pkg::ADD), .a(8'd2), .b(8'd3), .y, .zero());
  initial #1 assert (y == 5);
endmodule
