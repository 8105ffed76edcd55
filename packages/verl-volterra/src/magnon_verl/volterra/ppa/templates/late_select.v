module $top(input [$msb:0] $a, $b, $c, $d, output [$msb:0] $y);
// reference
  wire [$msb:0] chosen = $a $ordering $b ? $a : $b;
  assign $y = chosen $plus $c ^ $d;
// better
  assign $y = ($a $ordering $b ? $a $plus $c : $b $plus $c) ^ $d;
