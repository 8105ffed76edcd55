def chosen : List Nat → List Nat
  | [] => []
  | x :: rest => if $test then x :: chosen rest else chosen rest

def others : List Nat → List Nat
  | [] => []
  | x :: rest => if $test then others rest else x :: others rest

def regroup (l : List Nat) : List Nat := chosen l ++ others l
-- lemmas
theorem total_regroup (l : List Nat) : total (regroup l) = total l := by
  rw [regroup, total_append]
  induction l with
  | nil => rfl
  | cons x rest ih =>
    simp only [chosen, others]
    split <;> simp only [total] <;> omega

