// Applies one operation to two bytes, and says whether the result is zero.
module alu (
    input  alu_pkg::op_t op,
    input  logic [7:0]   a, b,
    output logic [7:0]   y,
    output logic         zero
);
  always_comb begin
    case (op)
      alu_pkg::ADD:      y = a + b;
      alu_pkg::SUBTRACT: y = a - b;
      alu_pkg::AND:      y = a & b;
      default:           y = a | b;
    endcase
  end
  assign zero = y == 0;
endmodule
