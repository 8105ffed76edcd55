// Plays steps.hex into the design, and reports the first step at which it is not as expected.
module tb;
  reg [$inputs-1:0] steps[0:$steps-1];
  reg [$outputs-1:0] expected[0:$steps-1];
  reg [$inputs-1:0] driven;
  wire [$outputs-1:0] seen;
  integer step;

  $wiring

  initial begin
    $$readmemh("steps.hex", steps);
    $$readmemb("expected.bin", expected);
    // The clocks leave x only once the data has settled.
    #100 driven = steps[0] | ($inputs'h$clocks & 'x);
    #100;
    for (step = 0; step < $steps; step = step + 1) begin
      driven = steps[step];
      #100;
      if (step >= $first && (seen ==? expected[step]) !== 1) begin
        $$fdisplay(32'h8000_0002, "$alarm%0d %b", step, seen);
        $$finish;
      end
    end
    $$finish;
  end
endmodule
