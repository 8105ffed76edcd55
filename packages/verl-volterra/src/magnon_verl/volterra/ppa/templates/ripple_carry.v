module $top(input [$msb:0] $a, $b, input $s, output reg [$msb:0] $y);
// reference
  reg carry;
  always @* begin
    carry = $s;
    for (int i = 0; i < $width; i++) begin
      $y[i] = $a[i] ^ $b[i] ^ carry;
      carry = $a[i] & $b[i] | carry & ($a[i] ^ $b[i]);
    end
  end
// better
  always @* $y = $a + $b + $s;
