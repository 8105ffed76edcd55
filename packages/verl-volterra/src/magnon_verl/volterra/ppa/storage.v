// One bit of each kind of storage. Mapping them shows what each costs in a library.
module flop(input c, d, output reg q);
  always @(posedge c) q <= d;
endmodule

module reset_flop(input c, r, d, output reg q);
  always @(posedge c or negedge r) if (!r) q <= 0; else q <= d;
endmodule

module latch(input c, d, output reg q);
  always @* if (c) q = d;
endmodule
