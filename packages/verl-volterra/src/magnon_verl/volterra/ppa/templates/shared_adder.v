module $top(input $s, input [$msb:0] $a, $b, $c, $d, output [$msb:0] $y);
// reference
  assign $y = $s ? $a $plus $b : $c $plus $d;
// better
  assign $y = ($s ? $a : $c) $plus ($s ? $b : $d);
