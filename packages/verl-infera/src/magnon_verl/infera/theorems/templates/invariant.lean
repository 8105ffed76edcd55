${declaration}def run : $T → Nat → Nat
  $run
-- lemmas
theorem run_keeps ($t : $T) (s : Nat) (h : s $claim) : run $t s $claim := by
  induction $t generalizing s with
  $cases

-- statement
theorem run_result ($t : $T) : run $t $start $claim := by -- proof
  exact run_keeps $t $start (by decide)
