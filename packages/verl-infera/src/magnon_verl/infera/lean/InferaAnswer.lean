/-
Judges one answer: the gate, elaboration, the statement, the axioms, and the kernel's replay.
-/
import InferaTask

open Lean Elab

namespace Infera

private def nativeRefusal (what : String) : String :=
  s!"{what} trusts Lean's compiler, which this task does not allow."

/-- Whether this is the attribute of a simp set, such as one that the imports have registered. -/
private def isSimpSet (stx : Syntax) : IO Bool :=
  return stx.isOfKind `Lean.Parser.Term.attrInstance
    && (← Meta.simpExtensionMapRef.get).contains (firstToken stx[1]).toName

/--
Parses and gates the whole answer before any declaration is elaborated. Returns the commands to
run, without those that repeat the header, and the first use of compiled code.
-/
private def admit (problem : Problem) (input : Parser.InputContext) :
    CheckM (Array Syntax × Option Finding) := do
  let mut state := problem.preamble.state
  let mut position : Parser.ModuleParserState := {}
  let mut commands := #[]
  let mut native := none
  repeat
    let some (command, next) ← parseNext input state position | break
    position := next
    let repeated := !isScoping command && problem.preamble.has command
    if repeated || isQuery command then continue
    for finding in findings command do
      let line := lineOf input finding.place
      match finding.offence with
      | .native | .nativeTactic =>
        if finding.offence == .native && !problem.allowed.native then
          refuse "forbidden_construct" (nativeRefusal finding.what) line
        native := native <|> some finding
      | .setting | .construct =>
        unless problem.settings.contains finding.what || (← isSimpSet finding.place) do
          refuse "forbidden_construct" s!"{finding.what} is not allowed in a proof." line
    if isScoping command then state ← attempt input state command
    commands := commands.push command
  return (commands, native)

private def refusePrograms (before after : Environment) (line : Nat) : CheckM Unit := do
  if let some name := program? after (added before after) then
    refuse "forbidden_construct"
      s!"`{userName name}` is a program or a piece of syntax, which a proof may not define." line

private structure Progress where
  state : Command.State
  /-- The header, and those of the answer's constants that the kernel has replayed on it so far. -/
  replayed : Environment
  kernelFree : Bool
  /-- The statement's, for as long as `state` is the header's. -/
  checkpoint : Option Checkpoint

private def Progress.advance (before : Progress) (input : Parser.InputContext) (command : Syntax) :
    IO Progress := do
  let state ←
    if before.checkpoint.isNone || !isTheorem command then attempt input before.state command
    else Prod.fst <$> attemptFrom before.checkpoint input before.state command
  return { before with state, checkpoint := none }

private def Progress.withScopes (progress : Progress) (scopes : List Command.Scope) : Progress :=
  { progress with state := { progress.state with scopes } }

/--
Elaborates a theorem with the kernel off and replays it at once, so that the kernel checks it once
and not twice. None if the kernel refuses anything: then nothing of this attempt is kept.
-/
private def Progress.advanceQuickly? (before : Progress) (input : Parser.InputContext)
    (command : Syntax) : OptionT IO Progress := do
  guard (before.kernelFree && isPlainTheorem command)
  let (env, scopes) := (before.state.env, before.state.scopes)
  let .ok earlier ← (replay before.replayed (added before.replayed env)).toBaseIO | failure
  let unchecked := scopes.map fun scope =>
    { scope with opts := debug.skipKernelTC.set scope.opts true }
  let after ← (before.withScopes unchecked).advance input command
  let some replayed := replayWithin? scopes.head!.opts earlier (added env after.state.env)
    | failure
  return { after.withScopes scopes with replayed }

private def declareOne (input : Parser.InputContext) (before : Progress) (command : Syntax) :
    CheckM Progress := do
  let (line, env) := (lineOf input command, before.state.env)
  if let some rehearsal := withoutHints? command then
    refusePrograms env (← attempt input before.state rehearsal).env line
  let before := { before with kernelFree := before.kernelFree && !mayAskKernel command }
  let after ← match ← (before.advanceQuickly? input command).run with
    | some after => pure after
    | none => before.advance input command
  refuseErrors "compile_error" after.state.messages
  if (added env after.state.env).any fun info => (mentions info).contains ``sorryAx then
    refuse "sorry" "The proof is incomplete: it uses `sorry`." line
  refusePrograms env after.state.env line
  return after

/--
Whether the header has the same constants as a command that was elaborated on `base`. This only
decides whether the command is skipped: a proof is always checked against the header's own.
-/
private def agreesWith (header base own : Environment) (name : Name) : MetaM Bool := do
  let lookUp (env : Environment) (name : Name) : Option ConstantInfo :=
    (added base env).find? (userName ·.name == userName name)
  let (some given, some mine) := (lookUp header name, lookUp own name) | return false
  let constructors : ConstantInfo → List Name
    | .inductInfo info => info.ctors
    | _ => []
  let parts (env : Environment) (info : ConstantInfo) : List Expr :=
    let value := if info matches .thmInfo _ then none else body? info
    let types := (constructors info).filterMap fun name => (env.find? name).map (·.type)
    (info.type :: value.toList ++ types).map fun part =>
      (closeOver base env part).instantiateLevelParams info.levelParams
        (given.levelParams.map .param)
  let (expected, found) := (parts header given, parts own mine)
  if constructors given != constructors mine || expected.length != found.length then return false
  (expected.zip found).allM fun (a, b) =>
    tryCatchRuntimeEx (sameTerm a b <||> Meta.isDefEq a b) fun _ => pure false

/-- Whether a command declares again, in other words, something that the header has. -/
private def restates (preamble : Preamble) (input : Parser.InputContext) (state : Command.State)
    (command : Syntax) : CheckM Bool := do
  let some name := declaredName? state.scopes.head!.currNamespace command | return false
  let some origin := preamble.origins.find? name | return false
  let scopes := origin.scopes.modifyHead fun scope =>
    { scope with currNamespace := state.scopes.head!.currNamespace }
  let own ← declareOne input ⟨{ origin with scopes }, origin.env, false, none⟩ command
  let agrees := agreesWith preamble.state.env origin.env own.state.env name
  unless (← runIn input preamble.state (Command.liftTermElabM agrees)).1 do
    refuse "compile_error" s!"`{name}` differs from the task's own, which cannot be changed."
      (lineOf input command)
  return true

/-- Stops at the first faulty command, so that a later one never has an unproved lemma to use. -/
private def declare (preamble : Preamble) (start : Progress) (input : Parser.InputContext)
    (commands : Array Syntax) : CheckM Progress :=
  commands.foldlM (init := start) fun before command => do
    if ← restates preamble input before.state command then pure before
    else if (command.find? isExample).isNone then declareOne input before command
    else
      -- Only a theorem takes the section's variables as the statement does, but it must be a `Prop`.
      tryCatchThe Refusal (declareOne input before (nameExamples command true)) fun _ =>
        declareOne input before (nameExamples command false)

private def verify (problem : Problem) (input : Parser.InputContext) (progress : Progress) :
    CheckM (Array Name) := do
  let { state, replayed, .. } := progress
  let (base, goal) := (problem.preamble.state.env, problem.goal)
  let query {α : Type} (action : MetaM α) : CheckM α := do
    return (← runIn input state (Command.liftTermElabM action)).1
  let constants := added base state.env
  let (named, others) := (constants.filter (body? · |>.isSome)).partition fun info =>
    userName info.name == userName goal.name
  let some (proof, levels) ← query ((named ++ others).findSomeM? fun info => do
      return (← goal.statedBy? base info).map (info, ·))
    | if let some info := named[0]? then
        let stated ← query (Meta.ppExpr info.type)
        refuse "statement_mismatch"
          s!"`{userName goal.name}` is not the task's statement. As elaborated, it says:\n{stated}"
      else refuse "missing_theorem" s!"The answer does not prove `{userName goal.name}`."
  let axioms ← query (collectAxioms proof.name)
  if let some name := (problem.allowed.refused axioms).head? then
    if name == ``sorryAx then refuse "sorry" "The proof rests on a lemma that uses `sorry`."
    else refuse "forbidden_axiom" s!"The proof rests on the axiom `{name}`, which is not allowed."
  let rest := (added replayed state.env).push (goal.witness (.const proof.name levels))
  if let .error error ← (replay replayed rest).toBaseIO then
    refuse "kernel_rejected" s!"The kernel refuses the proof: {error}"
  return axioms

/-- The axioms of a proof that passes. `spent` is set before any of the answer's code can run. -/
def judge (problem : Problem) (answer : String) (spent : IO.Ref Bool) : CheckM (Array Name) := do
  let input := Parser.mkInputContext answer "Answer.lean"
  let start := problem.preamble.state
  let (commands, native) ← admit problem input
  let check (commands : Array Syntax) : CheckM (Array Name) := do
    let progress := ⟨start, start.env, problem.preamble.kernelFree, problem.checkpoint⟩
    verify problem input (← declare problem.preamble progress input commands)
  let some finding := native | check commands
  if problem.allowed.native then
    spent.set true
    check commands
  else
    tryCatchThe Refusal (check (commands.map (disarm start.env))) fun _ =>
      refuse "forbidden_construct" (nativeRefusal finding.what) (lineOf input finding.place)

end Infera
