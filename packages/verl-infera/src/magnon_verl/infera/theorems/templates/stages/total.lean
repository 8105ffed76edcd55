def weight (x : Nat) : Nat := $weight

def total : List Nat → Nat
  | [] => 0
  | x :: rest => weight x + total rest
-- lemmas
theorem total_append (a b : List Nat) : total (a ++ b) = total a + total b := by
  induction a <;> simp [total, *] <;> omega

