-- statement
theorem expanded (x y z : Nat) : $product = $expansion := by -- proof
  grind
