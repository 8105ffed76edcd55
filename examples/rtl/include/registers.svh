`ifndef REGISTERS_SVH
`define REGISTERS_SVH
`define REGISTER(q, d) always_ff @(posedge clk) q <= rst ? '0 : d;
`endif
