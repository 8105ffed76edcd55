// Gives a pulse of one cycle when `level` rises, and one when it falls.
module edge_detector (
    input  clk, level,
    output rose, fell
);
  reg last = 0;
  always @(posedge clk)
    last <= level;
  assign rose = level & ~last;
  assign fell = ~level & last;
endmodule
