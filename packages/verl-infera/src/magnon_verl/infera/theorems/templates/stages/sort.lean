def place (x : Nat) : List Nat → List Nat
  | [] => [x]
  | y :: rest => if $before then x :: y :: rest else y :: place x rest

def sort : List Nat → List Nat
  | [] => []
  | x :: rest => place x (sort rest)
-- lemmas
theorem total_place (x : Nat) (l : List Nat) : total (place x l) = weight x + total l := by
  fun_induction place x l <;> simp only [total] <;> omega

theorem total_sort (l : List Nat) : total (sort l) = total l := by
  induction l <;> simp only [sort, total, total_place, *]

