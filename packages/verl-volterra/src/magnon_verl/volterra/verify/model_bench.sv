module tb;
  $declarations
  $odds
  $top dut($design_ports);
  $model model($model_ports);

  function [$widest-1:0] draw(input [$widest-1:0] other);
    case ({$$random} % $draws)
      0: draw = 0;
      1: draw = '1;
      2: draw = $$random % 4;
      3: draw = $widest'd1 << {$$random} % $widest;
      4: draw = other;
      $near_constants
      default: draw = $random_bits;
    endcase
  endfunction

  task check;
    #5 if (({$outputs} ==? {$expected}) !== 1)
      $$error("Got %h, expected %h.", {$outputs}, {$expected});
  endtask

  initial begin
    $start
    for (int cycle = 0; cycle < $cycles; cycle++) begin
      $new_odds
      $drive
      check;
      $pulse
    end
    $$finish;
  end
endmodule
