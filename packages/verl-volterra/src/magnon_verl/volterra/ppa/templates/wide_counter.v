module $top(input clk, input rst, input $s, output $y);
// reference
  reg [$msb:0] count;
  always @(posedge clk)
    if (rst) count <= 0;
    else if ($s) count <= count == $limit ? 0 : count + 1;
  assign $y = count == $limit;
// better
  reg [$limit_msb:0] count;
  always @(posedge clk)
    if (rst) count <= 0;
    else if ($s) count <= count == $limit ? 0 : count + 1;
  assign $y = count == $limit;
