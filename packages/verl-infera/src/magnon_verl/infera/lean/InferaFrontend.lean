/-
Parses and elaborates one command at a time. A `Command.State` is a value, so whatever an answer
does to it is gone when the answer's copy is dropped.
-/
import Lean
import InferaGate

open Lean Elab

namespace Infera

/-- A remark on a line of the text, or with line 0 on the whole. -/
structure Note where
  line : Nat := 0
  text : String
  deriving ToJson

structure Refusal where
  reason : String
  notes : Array Note
  deriving ToJson

abbrev CheckM := ExceptT Refusal IO

def refuse {α : Type} (reason text : String) (line : Nat := 0) : CheckM α :=
  throwThe Refusal ⟨reason, #[{ line, text }]⟩

def refuseErrors (reason : String) (log : MessageLog) : CheckM Unit := do
  let errors := (log.reportedPlusUnreported.toList.filter (·.severity == .error)).take 3
  unless errors.isEmpty do
    let notes ← errors.toArray.mapM fun error => do
      return { line := error.pos.line, text := ← error.data.toString : Note }
    throwThe Refusal ⟨reason, notes⟩

def lineOf (input : Parser.InputContext) (stx : Syntax) : Nat :=
  (stx.getPos?.map fun position => (input.fileMap.toPosition position).line).getD 0

/-- The next command, or none at the end of the text. -/
def parseNext (input : Parser.InputContext) (state : Command.State)
    (position : Parser.ModuleParserState) : CheckM (Option (Syntax × Parser.ModuleParserState)) := do
  let scope := state.scopes.head!
  let context : Parser.ParserModuleContext := {
    env := state.env, options := scope.opts, currNamespace := scope.currNamespace,
    openDecls := scope.openDecls }
  let (command, position, log) := Parser.parseCommand input context position {}
  refuseErrors "syntax_error" log
  return if command.isOfKind ``Parser.Command.eoi then none else some (command, position)

def runIn {α : Type} (input : Parser.InputContext) (state : Command.State)
    (action : Command.CommandElabM α) : IO (α × Command.State) := do
  let start : Frontend.State := {
    commandState := { state with messages := {} }, parserState := {}, cmdPos := 0 }
  let (_, result, after) ← IO.FS.withIsolatedStreams <|
    ((Frontend.runCommandElabM action).run { inputCtx := input }).run start
  return (result, after.commandState)

/-- The state after a command, errors or not. Linters are not run. -/
def attempt (input : Parser.InputContext) (state : Command.State) (command : Syntax) :
    IO Command.State :=
  Prod.snd <$> runIn input state (withLogging (withRef command (Command.elabCommand command)))

/--
As `attempt`, for a command of a source file. `lean` proves each theorem in a task of its own, which
decides the names of its matchers, such as `f.match_1_1`. A later command may use those names.
-/
def attemptAsLean (input : Parser.InputContext) (state : Command.State) (command : Syntax) :
    IO Command.State := do
  unless isTheorem command do return ← attempt input state command
  let inTask (scope : Command.Scope) := { scope with opts := Elab.async.set scope.opts true }
  let (_, after) ← runIn input { state with snapshotTasks := #[] } <| withLogging <|
    withRef command <| Command.withScope inTask (Command.elabCommand command)
  let finished := after.snapshotTasks.flatMap (·.get.getAll)
  let messages := finished.foldl (· ++ ·.diagnostics.msgLog) after.messages
  return { after with messages, snapshotTasks := #[] }

/-- What Lean's editor keeps of a command, to pick up from when the proof is edited. -/
abbrev Checkpoint := Language.SyntaxGuarded (Language.SnapshotTask Language.DynamicSnapshot)

/--
As `attempt`. `old?` must come from this very state. If its command has the same signature, letter
for letter and in the same place, Lean does not elaborate that again.
-/
def attemptFrom (old? : Option Checkpoint) (input : Parser.InputContext) (state : Command.State)
    (command : Syntax) : IO (Command.State × Checkpoint) := do
  let new ← IO.Promise.new
  let (_, after) ← runIn input state <| withLogging <| withRef command <|
    withReader ({ · with snap? := some { old?, new } }) (Command.elabCommand command)
  new.resolve default
  return (after, ⟨command, .finished none new.result!.get⟩)

def importHeader (imports : String) : CheckM Command.State := do
  let input := Parser.mkInputContext imports "Header.lean"
  let (header, _, log) ← Parser.parseHeader input
  -- The imports last as long as the process, so their references need no counting.
  let (env, log) ← processHeader header {} log input (leakEnv := true)
  refuseErrors "import_error" log
  -- A statement is closed with `sorry`, and its header may turn warnings into errors.
  let options := Options.empty.setBool `warn.sorry false
  let state := Command.mkState (env.setMainModule `Infera.Task) {} options
  return { state with infoState := { state.infoState with enabled := false } }

end Infera
