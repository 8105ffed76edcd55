// Stands in for the design. It holds several variants, and joins one of them to its ports.
module $top $parameters($ports);
  integer ${secret}_chosen;
  reg [$outputs-1:0] ${secret}_out;
  assign {$output_pins} = ${secret}_out;
  initial if (!$$value$$plusargs("variant=%d", ${secret}_chosen)) $$finish;
$slots
endmodule
