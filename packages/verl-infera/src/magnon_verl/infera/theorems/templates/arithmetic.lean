-- statement
theorem value : $expression = $value := by -- proof
  decide
