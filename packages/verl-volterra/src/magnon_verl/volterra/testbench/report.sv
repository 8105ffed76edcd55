// The testbench's printing goes to this file, which a design has no means to write to.
module volterra_report;
  integer file = $fopen("volterra_report.txt", "w");

  // The file, for a message after which the simulation ends.
  bit ending;
  function integer last_words();
    ending = 1;
    return file;
  endfunction
  initial wait (ending) $finish;

  // scope.py has the reference log its inputs here.
  integer inputs = $fopen("volterra_inputs.txt", "w");

  // unknowns.py routes the testbench's decisions through here.
  integer unknowns = $fopen("volterra_unknowns.txt", "w");
  function automatic logic decide(input integer place, input logic truth);
    if (truth === 1'bx) $fdisplay(unknowns, "%0d %.3f", place, $realtime);
    return truth;
  endfunction
  function void leave_reset();
    $fdisplay(unknowns, "reset %.3f", $realtime);
  endfunction
endmodule
