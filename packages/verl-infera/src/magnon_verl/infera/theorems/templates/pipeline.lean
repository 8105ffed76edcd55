$definitions
-- lemmas
$lemmas

-- statement
theorem total_after (l : List Nat) : $claim total l := by -- proof
  $facts
  omega
