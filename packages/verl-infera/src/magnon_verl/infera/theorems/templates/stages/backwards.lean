def push (x : Nat) : List Nat → List Nat
  | [] => [x]
  | y :: rest => y :: push x rest

def backwards : List Nat → List Nat
  | [] => []
  | x :: rest => push x (backwards rest)
-- lemmas
theorem total_push (x : Nat) (l : List Nat) : total (push x l) = weight x + total l := by
  induction l <;> simp only [push, total] <;> omega

theorem total_backwards (l : List Nat) : total (backwards l) = total l := by
  induction l <;> simp only [backwards, total, total_push, *]

