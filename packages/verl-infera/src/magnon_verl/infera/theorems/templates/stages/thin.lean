def thin : List Nat → List Nat
  | [] => []
  | [x] => [x]
  | x :: _ :: rest => x :: thin rest
-- lemmas
theorem total_thin (l : List Nat) : total (thin l) ≤ total l := by
  fun_induction thin l <;> simp only [total] <;> omega

