def without (x : Nat) : List Nat → List Nat
  | [] => []
  | y :: rest => if x = y then without x rest else y :: without x rest

def unique : List Nat → List Nat
  | [] => []
  | x :: rest => x :: without x (unique rest)
-- lemmas
theorem total_without (x : Nat) (l : List Nat) : total (without x l) ≤ total l := by
  fun_induction without x l <;> simp only [total] <;> omega

theorem total_unique (l : List Nat) : total (unique l) ≤ total l := by
  induction l with
  | nil => exact Nat.le_refl _
  | cons x rest ih =>
    have := total_without x (unique rest)
    simp only [unique, total]
    omega

