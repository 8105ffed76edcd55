${declaration}def count : $T → Nat
  $count

def score : $T → Nat → Nat
  $score
-- lemmas
theorem score_from ($t : $T) (i : Nat) : score $t (i + $shift) = score $t i + $shift * count $t := by
  induction $t generalizing i <;> simp only [score, count, ← Nat.add_assoc, *] <;> omega

-- statement
theorem score_later ($t : $T) : score $t $later = score $t $start + $shift * count $t := by -- proof
  exact score_from $t $start
