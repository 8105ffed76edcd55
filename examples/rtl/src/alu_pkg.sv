package alu_pkg;
  typedef enum logic [1:0] {ADD, SUBTRACT, AND, OR} op_t;
endpackage
