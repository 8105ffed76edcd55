module $top(input $s, input [$msb:0] $a, $b, $c, output [$product_msb:0] $y);
// reference
  assign $y = $s ? $a * $b : $a * $c;
// better
  wire [$msb:0] factor = $s ? $b : $c;
  assign $y = $a * factor;
