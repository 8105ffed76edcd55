module $top(input $s, input [$msb:0] $a, $b, input [$index_msb:0] $c, output [$msb:0] $y);
// reference
  assign $y = $s ? $a $shift $c : $b $shift $c;
// better
  assign $y = ($s ? $a : $b) $shift $c;
