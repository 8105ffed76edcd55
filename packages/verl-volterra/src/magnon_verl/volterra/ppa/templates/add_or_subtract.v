module $top(input $s, input [$msb:0] $a, $b, $c, output [$msb:0] $y);
// reference
  assign $y = $s ? $a - $b : $a + $c;
// better
  assign $y = $a + ($s ? ~$b : $c) + $s;
