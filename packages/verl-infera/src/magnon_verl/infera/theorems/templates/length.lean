-- statement
theorem length_eq (l : List Nat) : $list.length = $value := by -- proof
  simp <;> omega
