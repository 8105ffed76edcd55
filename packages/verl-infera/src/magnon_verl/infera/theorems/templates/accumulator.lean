${declaration}def total : $T → Nat
  $total

def loop : $T → Nat → Nat
  $loop
-- lemmas
theorem loop_from ($t : $T) (s : Nat) : loop $t s = $general := by
  induction $t generalizing s <;> simp only [loop, total, *] <;> omega

-- statement
theorem loop_eq ($t : $T) : loop $t $start = $special := by -- proof
  exact loop_from $t $start
