-- statement
theorem solvable : ∃ x y : Nat, $claims := by -- proof
  refine ⟨$x, $y, ?_⟩
  decide
