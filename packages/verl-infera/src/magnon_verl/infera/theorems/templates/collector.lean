${declaration}def items : $T → List Nat
  $items

def collect : $T → List Nat → List Nat
  $collect
-- lemmas
theorem collect_onto ($t : $T) (s : List Nat) : collect $t s = items $t ++ s := by
  induction $t generalizing s <;> simp [collect, items, *]

-- statement
theorem collect_eq ($t : $T) : collect $t [] = items $t := by -- proof
  simp [collect_onto]
