-- statement
theorem chain ($atoms : Prop) $given : p → z := by -- proof
  intro hp
  $steps
  exact hz
