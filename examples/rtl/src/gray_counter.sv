`include "registers.svh"

// Counts in Gray code while `enable` is high.
module gray_counter #(parameter WIDTH = 4) (
    input  logic clk, rst, enable,
    output logic [WIDTH-1:0] count
);
  logic [WIDTH-1:0] binary_q, binary_d;
  assign binary_d = binary_q + enable;
  `REGISTER(binary_q, binary_d)
  to_gray #(.WIDTH(WIDTH)) encoder (.binary(binary_q), .gray(count));
endmodule
