def stutter : List Nat → List Nat
  | [] => []
  | x :: rest => x :: x :: stutter rest
-- lemmas
theorem total_stutter (l : List Nat) : total (stutter l) = 2 * total l := by
  induction l <;> simp only [stutter, total] <;> omega

