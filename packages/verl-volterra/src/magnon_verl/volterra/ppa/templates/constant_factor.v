module $top(input [$msb:0] $a, output [$msb:0] $y);
// reference
  assign $y = $a * $width'd$ones;
// better
  assign $y = ($a << $ones_bits) - $a;
