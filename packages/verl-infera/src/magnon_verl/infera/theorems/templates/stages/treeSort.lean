inductive Search
  | empty
  | fork (left : Search) (y : Nat) (right : Search)

def Search.add (x : Nat) : Search → Search
  | empty => fork empty x empty
  | fork a y b => if $before then fork (a.add x) y b else fork a y (b.add x)

def Search.toList : Search → List Nat
  | empty => []
  | fork a y b => a.toList ++ y :: b.toList

def build : List Nat → Search
  | [] => .empty
  | x :: rest => (build rest).add x

def treeSort (l : List Nat) : List Nat := (build l).toList
-- lemmas
theorem total_add (x : Nat) (s : Search) : total (s.add x).toList = weight x + total s.toList := by
  fun_induction Search.add x s <;> simp only [Search.toList, total, total_append] <;> omega

theorem total_treeSort (l : List Nat) : total (treeSort l) = total l := by
  unfold treeSort
  induction l <;> simp only [build, Search.toList, total, total_add, *]

