module $top(input [$msb:0] $a, $b, $c, output [$msb:0] $y);
// reference
  assign $y = $a * $b $plus $a * $c;
// better
  assign $y = $a * ($b $plus $c);
