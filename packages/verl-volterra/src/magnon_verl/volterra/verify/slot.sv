  // Only the chosen variant's processes wake, so the others cost nothing while it runs.
  $declarations
  $kind [$inputs-1:0] ${slot}_in;
  $module ${slot}_design($connections);
  initial #0 if (${secret}_chosen == $number) forever begin
    ${slot}_in = {$input_pins};
    {$own_inputs} = ${slot}_in;
    @($input_pins);
  end
  initial #0 if (${secret}_chosen == $number) forever begin
    ${secret}_out = {$own_outputs};
    @($own_outputs);
  end
