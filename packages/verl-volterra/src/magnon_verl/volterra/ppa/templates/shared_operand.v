module $top(input [1:0] $s, input [$msb:0] $a, $b, $c, $d, output [$msb:0] $y);
// reference
  assign $y = $s[1] ? $a $plus $b : $s[0] ? $a $plus $c : $a $plus $d;
// better
  assign $y = $a $plus ($s[1] ? $b : $s[0] ? $c : $d);
