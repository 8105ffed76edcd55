def mirror : List Nat → List Nat
  | [] => []
  | x :: rest => x :: (mirror rest ++ [x])
-- lemmas
theorem total_mirror (l : List Nat) : total (mirror l) = 2 * total l := by
  induction l <;> simp only [mirror, total, total_append] <;> omega

