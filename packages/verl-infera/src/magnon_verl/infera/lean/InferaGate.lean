/-
What an answer may contain, decided on its parsed syntax.

An answer can declare things and prove them. It cannot extend the language, assume anything, or
have code of its own run inside the checker. Syntax kinds are unchecked name literals, so that this
file builds on toolchains that lack some of them.
-/
import Lean

open Lean

namespace Infera

def lastComponent : Name → String
  | .str _ s => s
  | _ => ""

def hasComponent (test : String → Bool) : Name → Bool
  | .str p s => test s || hasComponent test p
  | .num p _ => hasComponent test p
  | .anonymous => false

partial def foldSyntax {α : Type} (stx : Syntax) (init : α) (step : α → Syntax → α) : α :=
  stx.getArgs.foldl (fun found child => foldSyntax child found step) (step init stx)

/-- The text of a syntax tree without its comments and layout. -/
def tokens (stx : Syntax) : List String :=
  List.reverse <| foldSyntax stx [] fun found node =>
    match node with
    | .atom _ text => text :: found
    | .ident _ _ name _ => if name.isAnonymous then found else name.toString :: found
    | _ => found

private def spellings : List (String × String) :=
  [("->", "→"), ("<-", "←"), ("<->", "↔"), ("<=", "≤"), (">=", "≥"), ("/\\", "∧"), ("\\/", "∨"),
   ("λ", "fun"), ("↦", "=>"), ("forall", "∀"), ("exists", "∃")]

/-- The same for two commands that differ only in layout, comments, docstrings and spelling. -/
def fingerprint (command : Syntax) : UInt64 :=
  let respelt (words : List String) := words.map fun word => (spellings.lookup word).getD word
  hash <| respelt <| tokens <| Id.run <| command.replaceM fun stx =>
    pure (if stx.isOfKind `Lean.Parser.Command.docComment then some .missing else none)

def firstToken (stx : Syntax) : String := (tokens stx).headD ""

def isCommand (stx : Syntax) (names : List String) : Bool :=
  stx.getKind.getPrefix == `Lean.Parser.Command && names.contains (lastComponent stx.getKind)

/-- Mathlib and Batteries each define `lemma`. -/
def isLemma (stx : Syntax) : Bool := lastComponent stx.getKind == "lemma"

/-- A command without the `open ... in` and the like that stand before it. -/
partial def innermost (command : Syntax) : Syntax :=
  if isCommand command ["in"] then innermost command[2] else command

def isTheorem (command : Syntax) : Bool :=
  let command := innermost command
  isLemma command || isCommand command ["declaration"] && isCommand command[1] ["theorem"]

/-- The full name that a command declares in this namespace, if it gives one. -/
def declaredName? (space : Name) (command : Syntax) : Option Name := do
  let written := (← command.find? (isCommand · ["declId"]))[0].getId
  return if written.getRoot == `_root_ then written.replacePrefix `_root_ .anonymous
    else space ++ written

/-- Commands that change how later ones are parsed. -/
def isScoping (stx : Syntax) : Bool :=
  isCommand stx ["open", "namespace", "section", "noncomputableSection", "end"]

/-- Commands that only print. They are left out, not run. -/
def isQuery (stx : Syntax) : Bool :=
  isCommand stx ["check", "print", "printAxioms", "printEqns", "moduleDoc"]
    || ["#check_failure", "#reduce", "#synth"].contains (firstToken stx)

/-- Commands about local names, which are forgotten at the `end` of their section. -/
def isLocal (stx : Syntax) : Bool := isCommand stx ["variable", "universe", "include", "omit"]

private def isSetting (stx : Syntax) : Bool :=
  isLocal stx || isCommand stx ["open", "set_option", "attribute", "export", "grindPattern"]
    || ["seal", "unseal"].contains (firstToken stx)

private def isDeclaration (stx : Syntax) : Bool :=
  isLemma stx || isCommand stx ["declaration", "deriving"]

private def attributes : List String :=
  ["aesop", "cases_eliminator", "coe", "congr", "continuity", "elab_as_elim", "expose", "ext",
   "fun_prop", "gcongr", "grind", "implicit_reducible", "induction_eliminator", "inline",
   "instance", "instance_reducible", "irreducible", "match_pattern", "measurability", "mono",
   "noinline", "nolint", "norm_cast", "push_cast", "reassoc", "reducible", "refl", "semireducible",
   "simp", "simps", "specialize", "symm", "to_additive", "trans"]

private def options : List Name :=
  [`autoImplicit, `backward, `diagnostics, `exponentiation, `grind, `linter, `maxHeartbeats,
   `maxRecDepth, `maxSynthPendingDepth, `pp, `profiler, `relaxedAutoImplicit, `simprocs,
   `smartUnfolding, `synthInstance, `tactic, `trace]

/-- Keywords that run the answer's code, read a file or wait. -/
private def runsCode : List String :=
  ["#eval", "#eval!", "#guard", "by_elab", "bv_check", "eval%", "idbg", "include_str", "plausible",
   "run_conv", "run_tac", "sleep", "slim_check"]

private def literalKinds : List String :=
  ["choice", "dotIdent", "doubleQuotedName", "group", "hygieneInfo", "hygienicLParen", "name",
   "null", "num", "optEllipsis", "paren", "quotedName", "scientific", "str", "structInst",
   "structInstField", "structInstFieldAbbrev", "structInstFieldDef", "structInstFields",
   "structInstLVal", "term[_]", "term_*_", "term_+_", "term_^_", "term{_}", "term{}"]

/-- Lean compiles and runs a tactic's configuration, whose fields can be whole programs. -/
private partial def isLiteral : Syntax → Bool
  | .node _ kind children =>
    if kind == `Lean.Parser.Term.app then
      let head := (tokens children[0]!).getLastD ""
      ["pos", "neg", "some", "Occurrences.pos", "Occurrences.neg"].contains head
        && children.all isLiteral
    else literalKinds.contains (lastComponent kind) && children.all isLiteral
  | _ => true

private def isConfiguration (stx : Syntax) : Bool :=
  ["valConfigItem", "posConfigItem"].contains (lastComponent stx.getKind)
    || stx.getArgs.any fun
      | .atom _ text => ["config", "simp_config"].contains text
      | _ => false

inductive Offence
  /-- Never allowed. -/
  | construct
  /-- An attribute or option: allowed if the task's own statement has it. -/
  | setting
  /-- Allowed if the task trusts Lean's compiler. -/
  | native
  /-- The same, but the tactic can be disarmed, since it may sit in a branch that is never taken. -/
  | nativeTactic
  deriving BEq

structure Finding where
  offence : Offence
  what : String
  place : Syntax

private def nativeTactics : List String := ["nativeDecide", "bvDecide", "bvTrace"]

private def inspect (stx : Syntax) : Option Finding :=
  let found (offence : Offence) (what : String) : Option Finding := some ⟨offence, what, stx⟩
  match stx with
  | .atom _ text => if runsCode.contains text then found .construct s!"`{text}`" else none
  | .ident _ _ name _ =>
    -- Lean gives these names to constants that the later checks must be able to recognise.
    if hasComponent (fun s => s.startsWith "_auto" || s.startsWith "_native") name then
      found .construct s!"The name `{name}`"
    else if ["reduceBool", "reduceNat", "ofReduceBool", "ofReduceNat"].contains (lastComponent name)
    then found .native s!"`{name}`"
    else none
  | .node _ kind children =>
    let last := lastComponent kind
    if isCommand stx ["axiom", "unsafe", "meta"] || kind == `Lean.Parser.Term.unsafe then
      found .construct s!"`{firstToken stx}`"
    else if stx.isQuot || last == "versoCommentBody" then
      found .construct "Quoted syntax"
    else if last == "set_option" then
      let option := children[1]!.getId
      if options.any (·.isPrefixOf option) then none else found .setting s!"The option `{option}`"
    else if kind == `Lean.Parser.Term.attrInstance then
      let name := firstToken children[1]!
      if attributes.contains name then none else found .setting s!"The attribute `{name}`"
    else if nativeTactics.contains last then
      found .nativeTactic s!"`{firstToken stx}`"
    else if isConfiguration stx then
      if !children.all isLiteral then found .construct "A tactic option that is not a plain value"
      else if (tokens stx).contains "native" then found .native "The option `native`"
      else none
    else none
  | .missing => none

private partial def unknownCommand? (stx : Syntax) : Option Syntax :=
  if isCommand stx ["in"] then
    if isSetting stx[0] then unknownCommand? stx[2] else some stx[0]
  else if isCommand stx ["mutual"] then
    stx[1].getArgs.find? fun member => !(isDeclaration member || isSetting member)
  else if isDeclaration stx || isSetting stx || isScoping stx then none
  else some stx

/-- Everything in a command that needs permission, in order. -/
def findings (command : Syntax) : Array Finding :=
  match unknownCommand? command with
  | some stx =>
    let words := (tokens stx).filter fun word => !["local", "scoped", "/--"].contains word
    #[⟨.construct, s!"The command `{words.headD ""}`", stx⟩]
  | none => foldSyntax command #[] fun found node =>
    match inspect node with
    | some finding => found.push finding
    | none => found

/-- Makes every tactic that would run compiled code fail at that point instead. -/
def disarm (env : Environment) (command : Syntax) : Syntax :=
  Id.run <| command.replaceM fun stx =>
    let last := lastComponent stx.getKind
    if nativeTactics.contains last then
      let text := if last == "nativeDecide" then "fail" else "(bv_normalize <;> fail)"
      pure (some ((Parser.runParserCategory env `tactic text).toOption.getD .missing))
    else pure none

/--
Whether this command, or a later one through it, could use a tactic such as `decide +kernel`, which
succeeds or fails by what the kernel says.
-/
def mayAskKernel (command : Syntax) : Bool :=
  Option.isSome <| command.find? fun stx =>
    isConfiguration stx
      || ("macro" :: "macro_rules" :: nativeTactics).contains (lastComponent stx.getKind)

/-- A theorem that defines nothing that could be run, and sets no limit of its own. -/
def isPlainTheorem (command : Syntax) : Bool :=
  isTheorem command && Option.isNone (command.find? fun stx =>
    ["letRecDecl", "set_option"].contains (lastComponent stx.getKind))

def isExample (stx : Syntax) : Bool := isCommand stx ["example"]

/--
Turns each `example` into a theorem or a definition. Lean forgets whatever an example declares, so
as it stands it could neither count as the proof nor be vetted.
-/
def nameExamples (command : Syntax) (asTheorem : Bool) : Syntax :=
  Id.run <| command.replaceM fun stx =>
    if !isExample stx then pure none else
    let node (kind : String) (children : Array Syntax) : Syntax :=
      .node .none (.str `Lean.Parser.Command kind) children
    let (keyword, signature, value) := (stx[0], stx[1], stx[2])
    let name := Name.mkSimple s!"example_at_{(stx.getPos?.map (·.byteIdx)).getD 0}"
    let id := node "declId" #[mkIdentFrom keyword name, mkNullNode]
    pure <| some <|
      if asTheorem && !signature[1].isNone then
        node "theorem" #[keyword, id, node "declSig" #[signature[0], signature[1][0]], value]
      else node "definition" #[keyword, id, signature, value, mkNullNode]

private def isHint (stx : Syntax) : Bool :=
  stx.isOfKind `Lean.Parser.Termination.suffix && !(tokens stx).isEmpty

/--
Termination hints are elaborated after their command's other definitions have been compiled. Such a
command is first tried without its hints, so that those definitions can be vetted before any use.
-/
def withoutHints? (command : Syntax) : Option Syntax :=
  let several := command.find? fun stx =>
    stx.isOfKind `Lean.Parser.Term.letRecDecl || isCommand stx ["mutual"]
  if several.isSome && (command.find? isHint).isSome then
    some <| Id.run <| command.replaceM fun stx =>
      pure (if isHint stx then some (stx.setArgs (stx.getArgs.map fun _ => mkNullNode)) else none)
  else none

end Infera
