/-
The trusted side: headers, statements, and the theorems of a source file.
-/
import InferaFrontend
import InferaKernel

open Lean Elab

namespace Infera

/-- The state after some trusted commands, with the fingerprints of those still in effect. -/
structure Preamble where
  state : Command.State
  /-- Whether no tactic that it offers can ask the kernel. That is unknown of other libraries. -/
  kernelFree : Bool
  commands : List UInt64 := []
  /-- Those that last only as long as their scope, each with that scope's depth. -/
  locals : List (UInt64 × Nat) := []
  /-- That of the last command. -/
  checkpoint : Option Checkpoint := none
  /-- For each name that it declares, the state just before. -/
  origins : NameMap Command.State := {}

/-- Takes in a command that has led to `state`. -/
def Preamble.push (before : Preamble) (command : Syntax) (state : Command.State)
    (checkpoint : Option Checkpoint := none) : CheckM Preamble := do
  refuseErrors "compile_error" state.messages
  let depth := state.scopes.length
  let locals := before.locals.filter (·.2 ≤ depth)
  let mark := fingerprint command
  let kernelFree := before.kernelFree && !mayAskKernel command
  let name? := declaredName? before.state.scopes.head!.currNamespace command
  let origins := name?.elim before.origins (before.origins.insert · before.state)
  let after : Preamble := { before with state, kernelFree, locals, checkpoint, origins }
  if isLocal command then return { after with locals := (mark, depth) :: locals }
  return { after with commands := mark :: after.commands }

def Preamble.has (preamble : Preamble) (command : Syntax) : Bool :=
  let mark := fingerprint command
  preamble.commands.contains mark || preamble.locals.any (·.1 == mark)

/-- What follows a header's imports. A longer header resumes just before its last command. -/
structure Header where
  text : String
  whole : Preamble
  resume : Preamble × Parser.ModuleParserState

def Header.empty (imported : Command.State) : Header :=
  let kernelFree := imported.env.header.moduleNames.all ([`Init, `Std].contains ·.getRoot)
  let preamble : Preamble := { state := imported, kernelFree }
  ⟨"", preamble, (preamble, {})⟩

def Header.extend (shorter : Header) (text : String) : CheckM Header := do
  if text == shorter.text then return shorter
  let input := Parser.mkInputContext text "Header.lean"
  let mut resume := shorter.resume
  let mut (whole, position) := resume
  repeat
    let some (command, next) ← parseNext input whole.state position | break
    resume := (whole, position)
    whole ← whole.push command (← attemptAsLean input whole.state command)
    position := next
  return ⟨text, whole, resume⟩

structure Permissions where
  axioms : Array String
  native : Bool
  deriving FromJson

def Permissions.refused (allowed : Permissions) (axioms : Array Name) : List Name :=
  axioms.toList.filter fun name =>
    !(allowed.axioms.contains name.toString || allowed.native && isNativeAxiom name)

structure Problem where
  preamble : Preamble
  goal : Goal
  allowed : Permissions
  /-- The attributes and options that the statement itself has. -/
  settings : Array String
  /-- That of the statement, for an answer that begins by repeating it. -/
  checkpoint : Option Checkpoint

def userName (name : Name) : Name := (privateToUserName? name).getD name

/-- The constant that a command has declared under the name written in it. -/
def declaredBy (command : Syntax) (before after : Environment) : Option ConstantInfo := do
  let id ← command.find? (·.isOfKind ``Parser.Command.declId)
  let written := id[0].getId.replacePrefix `_root_ .anonymous
  let named := (added before after).filter fun info => written.isSuffixOf (userName info.name)
  (named.qsort fun a b => a.name.getNumParts < b.name.getNumParts)[0]?

/-- Elaborates the statement apart from any answer. Commands before its last join the header. -/
def Problem.state (header : Header) (statement : String) (allowed : Permissions) :
    CheckM Problem := do
  let input := Parser.mkInputContext (statement ++ " sorry") "Statement.lean"
  let mut position : Parser.ModuleParserState := {}
  let mut (before, after, last) := (header.whole, header.whole, Syntax.missing)
  repeat
    let some (command, next) ← parseNext input after.state position | break
    (before, last, position) := (after, command, next)
    let (state, checkpoint) ← attemptFrom none input after.state command
    after ← after.push command state checkpoint
  let base := before.state.env
  let some info := declaredBy last base after.state.env
    | refuse "unnamed" "It must end with a theorem that has a name."
  let type := closeOver base after.state.env info.type
  for name in type.getUsedConstants do
    let (axioms, _) ← runIn input before.state (collectAxioms name)
    if let some needed := (allowed.refused axioms).head? then
      refuse "forbidden_axiom" s!"It rests on the axiom `{needed}`, so no proof could pass."
  let settings := ((findings last).filter (·.offence == .setting)).map (·.what)
  return ⟨before, ⟨info.name, info.levelParams, type⟩, allowed, settings, after.checkpoint⟩

/-- A theorem's place in a file, in bytes. `proof` is where its `:=` or first alternative begins. -/
structure Span where
  name : String
  start : Nat
  proof : Nat
  stop : Nat
  /-- For an `example`, where that word stands. Its `name` is then that of its namespace. -/
  keyword : Option Nat := none
  deriving ToJson

private def spanOf (command : Syntax) (before after : Environment) : Option Span := do
  guard (isTheorem command)
  let info ← declaredBy command before after
  let proof ← command.find? (isCommand · ["declValSimple", "declValEqns", "whereStructInst"])
  return ⟨(userName info.name).toString, (← command.getPos?).byteIdx, (← proof.getPos?).byteIdx,
    (← command.getTailPos?).byteIdx, none⟩

/-- The place of an `example` that can stand as a theorem. -/
private def spanOfExample (input : Parser.InputContext) (state : Command.State) (command : Syntax) :
    OptionT IO Span := do
  let declaration := (innermost command)[1]
  guard (isExample declaration)
  let named := nameExamples command true
  let after ← attempt input state named
  guard !after.messages.hasErrors
  let some span := spanOf named state.env after.env | failure
  let space := state.scopes.head!.currNamespace
  let name := if space.isAnonymous then "" else space.toString
  return { span with name, keyword := declaration.getPos?.map (·.byteIdx) }

/-- Why a command that gives no task might have been expected to. -/
private def whyLeftOut? (command : Syntax) : Option String :=
  if isExample (innermost command)[1] then
    some "this `example` is left out, since it cannot stand as a theorem"
  else if isCommand command ["mutual"] && command[1].getArgs.any isTheorem then
    some "mutual theorems are left out"
  else if (command.find? fun stx => isTheorem stx || isExample stx).isSome then
    some s!"what stands inside `{firstToken command}` is left out"
  else none

/-- A file's theorems as far as its first error, and remarks on what was left out. -/
def outline (imported : Command.State) (text : String) : IO (Array Span × Array Note) := do
  let input := Parser.mkInputContext text "Source.lean"
  let spans ← IO.mkRef (#[] : Array Span)
  let notes ← IO.mkRef (#[] : Array Note)
  let walk : CheckM Unit := do
    let mut state := imported
    let mut position : Parser.ModuleParserState := {}
    repeat
      let some (command, next) ← parseNext input state position | break
      if Parser.isTerminalCommand command then break
      let after ← attemptAsLean input state command
      let span? := spanOf command state.env after.env <|> (← (spanOfExample input state command).run)
      if let some span := span? then spans.modify (·.push span)
      refuseErrors "compile_error" after.messages
      if let (none, some why) := (span?, whyLeftOut? command) then
        notes.modify (·.push ⟨lineOf input command, why⟩)
      (state, position) := (after, next)
  if let .error refusal ← walk.run then
    for note in refusal.notes.extract 0 1 do
      notes.modify (·.push { note with text := s!"the rest is left out: {note.text}" })
  return (← spans.get, ← notes.get)

end Infera
