def select : List Nat → List Nat
  | [] => []
  | x :: rest => if $test then x :: select rest else select rest
-- lemmas
theorem total_select (l : List Nat) : total (select l) ≤ total l := by
  fun_induction select l <;> simp only [total] <;> omega

