"""Level 4: programs that call helper functions, each of which needs a lemma of its own."""

from dataclasses import dataclass
from random import Random

from magnon_verl.infera.theorems.datatypes import Constructor, tree
from magnon_verl.infera.theorems.template import Theorem, fill
from magnon_verl.infera.theorems.terms import atom, predicate, weight


@dataclass(frozen=True)
class _Stage:
    """A function on lists in `templates/stages/`, whose lemma `total_NAME` bounds its total."""

    name: str
    exact: bool = True
    """Whether the lemma is an equation."""
    factor: int = 1
    appends: bool = False


# Each of these calls a helper on the result of its own recursion, or changes an accumulator.
_HARD = (
    _Stage("sort"),
    _Stage("backwards"),
    _Stage("turn"),
    _Stage("regroup", appends=True),
    _Stage("treeSort", appends=True),
    _Stage("mirror", factor=2, appends=True),
    _Stage("unique", exact=False),
)
_EASY = (_Stage("stutter", factor=2), _Stage("select", exact=False), _Stage("thin", exact=False))
_COMPARISONS = ("x ≤ y", "y < x", "weight x ≤ weight y", "x % {k} ≤ y % {k}")
_OPERATIONS = {"add": "{} + {}", "mul": "{} * {}", "sub": "{} - {}", "most": "max {} {}"}


def pipeline(rng: Random) -> Theorem:
    """What a few functions on lists, one after another, do to a total."""
    return fill("pipeline", **_stages(rng, "l", rng.choice([1, 2, 2, 3]), appends=False))


def flattened(rng: Random) -> Theorem:
    """The same, for the items of a tree."""
    data = tree(rng)

    def items(c: Constructor) -> str:
        parts = [f"items {field}" if field in c.children else "[x]" for field in c.fields]
        return " ++ ".join(rng.sample(parts, len(parts))) or "[]"

    weights = {c: "weight x" for c in data.constructors if c.value}
    return fill(
        "flattened",
        **data.holes(),
        **_stages(rng, "items t", rng.randint(1, 2), appends=True),
        items=data.equations(items),
        mass=data.total("mass", weights),
    )


def compiler(rng: Random) -> Theorem:
    """A compiler from expressions to a stack machine is right."""
    binary = rng.sample(list(_OPERATIONS), rng.randint(1, 3))
    unary = ["adjust", "scale"][: rng.randint(1, 2)]
    parts: list[tuple[str, str, str, str]] = []  # fields, value, machine step, code
    for name in binary:
        value = _OPERATIONS[name].format("(eval a)", "(eval b)")
        first, second, stack = rng.choice([("a", "b", "y :: x"), ("b", "a", "x :: y")])
        step = f"{stack} :: stack => ({_OPERATIONS[name].format('x', 'y')}) :: stack"
        parts.append(("a b", value, step, f"compile {first} ++ compile {second}"))
    for _ in unary:
        term = weight(rng, "{0}")
        step = f"x :: stack => {atom(term.format('x'))} :: stack"
        parts.append(("a", term.format("(eval a)"), step, "compile a"))
    named = list(zip([*binary, *unary], parts, strict=True))
    lines = {
        "expressions": [f"| {name} ({fields} : Expr)" for name, (fields, *_) in named],
        "operations": [f"| {name}" for name, _ in named],
        "values": [f"| .{name} {fields} => {value}" for name, (fields, value, *_) in named],
        "steps": [f"| .{name}, {step}" for name, (_, _, step, _) in named],
        "code": [
            f"| .{name} {fields} => {code} ++ [.{name}]" for name, (fields, *_, code) in named
        ],
    }
    return fill("compiler", **{hole: "\n  ".join(texts) for hole, texts in lines.items()})


def _stages(rng: Random, source: str, count: int, appends: bool) -> dict[str, str]:
    """The holes for `count` different stages on `source`, at least one of them hard."""
    hard = rng.choice(_HARD)
    stages = rng.sample([stage for stage in _HARD + _EASY if stage is not hard], count - 1)
    stages.insert(rng.randrange(count), hard)
    total = fill("stages/total", weight=weight(rng, "x"))
    header = total.header
    lemmas = total.lemmas if appends or any(stage.appends for stage in stages) else ""
    facts, factor = [], 1
    for stage in stages:
        before = rng.choice(_COMPARISONS).format(k=rng.randint(2, 9))
        part = fill(f"stages/{stage.name}", before=before, test=predicate(rng, "x"))
        header, lemmas = f"{header}\n{part.header}", lemmas + part.lemmas
        facts.append(f"have := total_{stage.name} {atom(source)}")
        source, factor = f"{stage.name} {atom(source)}", factor * stage.factor
    relation = "=" if all(stage.exact for stage in stages) else "≤"
    return {
        "definitions": header.rstrip(),
        "lemmas": lemmas.rstrip(),
        "claim": f"total ({source}) {relation}" + f" {factor} *" * (factor > 1),
        "facts": "\n  ".join(facts),
    }
