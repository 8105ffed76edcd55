module $top(input clk, input [$msb:0] $a, $b, $c, output [$msb:0] $y);
// reference
  reg [$msb:0] ${a}_q, ${b}_q, ${c}_q;
  always @(posedge clk) {${a}_q, ${b}_q, ${c}_q} <= {$a, $b, $c};
  wire [$msb:0] first = ${a}_q $plus ${b}_q;
  assign $y = first $ordering ${c}_q ? first : ${c}_q;
// better
  reg [$msb:0] first, ${c}_q;
  always @(posedge clk) begin
    first <= $a $plus $b;
    ${c}_q <= $c;
  end
  assign $y = first $ordering ${c}_q ? first : ${c}_q;
