${declaration}def first : $T → Nat
  $first

def second : $T → Nat
  $second

def both : $T → Nat
  $both
-- statement
theorem both_eq ($t : $T) : both $t $relation $a * first $t + second $t := by -- proof
  induction $t <;> simp only [first, second, both] <;> omega
