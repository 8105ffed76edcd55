// Converts a binary number to Gray code.
module to_gray #(parameter WIDTH) (
    input  [WIDTH-1:0] binary,
    output [WIDTH-1:0] gray
);
  assign gray = binary ^ (binary >> 1);
endmodule
