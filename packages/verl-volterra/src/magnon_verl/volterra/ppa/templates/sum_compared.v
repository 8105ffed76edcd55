module $top(input [$msb:0] $a, $b, output $y);
// reference
  wire [$msb:0] left = $a + $width'd$constant;
  wire [$msb:0] right = $b + $width'd$constant;
  assign $y = left $equal right;
// better
  assign $y = $a $equal $b;
