module $top(input clk, input [$msb:0] $a, $b, output [$msb:0] $y);
// reference
  reg [$msb:0] ${a}_q, ${b}_q;
  always @(posedge clk) begin
    ${a}_q <= $a;
    ${b}_q <= $b;
  end
  assign $y = ${a}_q $any ${b}_q;
// better
  reg [$msb:0] held;
  always @(posedge clk) held <= $a $any $b;
  assign $y = held;
