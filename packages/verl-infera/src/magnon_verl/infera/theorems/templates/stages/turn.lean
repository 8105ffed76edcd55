def defer : List Nat → List Nat → List Nat
  | [], held => held
  | x :: rest, held => if $test then defer rest (x :: held) else x :: defer rest held

def turn (l : List Nat) : List Nat := defer l []
-- lemmas
theorem total_defer (l held : List Nat) : total (defer l held) = total l + total held := by
  fun_induction defer l held <;> simp only [total] at * <;> omega

theorem total_turn (l : List Nat) : total (turn l) = total l := total_defer l []

