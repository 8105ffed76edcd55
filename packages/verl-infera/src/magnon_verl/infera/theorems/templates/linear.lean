-- statement
theorem bounded ($names : Nat) $given : $sum ≤ $bound := by -- proof
  omega
