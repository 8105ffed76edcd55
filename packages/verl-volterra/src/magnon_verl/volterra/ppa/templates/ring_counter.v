module $top(input clk, input rst, input $s, output $y);
// reference
  reg [$msb:0] ring;
  always @(posedge clk)
    if (rst) ring <= 1;
    else if ($s) ring <= {ring[$msb-1:0], ring[$msb]};
  assign $y = ring[$tap];
// better
  reg [$index_msb:0] place;
  always @(posedge clk)
    if (rst) place <= 0;
    else if ($s) place <= place == $msb ? 0 : place + 1;
  assign $y = place == $tap;
