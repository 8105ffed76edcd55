inductive Expr
  | num (n : Nat)
  $expressions

def eval : Expr → Nat
  | .num n => n
  $values

inductive Op
  | push (n : Nat)
  $operations

def step : Op → List Nat → List Nat
  | .push n, stack => n :: stack
  $steps
  | _, stack => stack

def run : List Op → List Nat → List Nat
  | [], stack => stack
  | op :: rest, stack => run rest (step op stack)

def compile : Expr → List Op
  | .num n => [.push n]
  $code
-- lemmas
theorem run_compile (e : Expr) (rest : List Op) (stack : List Nat) :
    run (compile e ++ rest) stack = run rest (eval e :: stack) := by
  induction e generalizing rest stack <;>
    simp only [compile, List.append_assoc, *] <;> rfl

-- statement
theorem compile_correct (e : Expr) : run (compile e) [] = [eval e] := by -- proof
  simpa [run] using run_compile e [] []
