${declaration}def small : $T → Nat → Nat
  $small

def large : $T → Nat → Nat
  $large
-- lemmas
theorem in_step ($t : $T) (s u : Nat) (h : u = $scale * s$offset) :
    large $t u = $scale * small $t s$offset := by
  induction $t generalizing s u with
  $cases

-- statement
theorem large_eq ($t : $T) : large $t $scaled = $scale * small $t $start$offset := by -- proof
  exact in_step $t $start $scaled (by decide)
