$definitions

${declaration}def items : Tree → List Nat
  $items

def mass : Tree → Nat
  $mass
-- lemmas
$lemmas

theorem total_items (t : Tree) : total (items t) = mass t := by
  induction t <;> simp only [items, mass, total, total_append] <;> omega

-- statement
theorem total_after (t : Tree) : $claim mass t := by -- proof
  have := total_items t
  $facts
  omega
