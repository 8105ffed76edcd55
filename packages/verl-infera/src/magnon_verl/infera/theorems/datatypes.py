"""Random inductive types, and functions that recurse over them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from random import Random

from magnon_verl.infera.theorems.terms import atom, weight


@dataclass(frozen=True)
class Constructor:
    """`value` names its number, if it holds one, and `children` its recursive fields."""

    name: str
    pattern: str
    fields: tuple[str, ...] = ()
    value: str | None = None
    children: tuple[str, ...] = ()


Weights = Mapping[Constructor, str]


@dataclass(frozen=True)
class Datatype:
    """A type, the name of a variable of it, and its declaration unless Lean has it already."""

    name: str
    variable: str
    constructors: tuple[Constructor, ...]
    declaration: str = ""

    def holes(self) -> dict[str, str]:
        """What every template over a datatype needs."""
        return {"T": self.name, "t": self.variable, "declaration": self.declaration}

    def equations(self, body: Callable[[Constructor], str], argument: str = "") -> str:
        """A function's alternatives. `argument` is the pattern of its second argument."""
        more = f", {argument}" if argument else ""
        return "\n  ".join(f"| {c.pattern}{more} => {body(c)}" for c in self.constructors)

    def weights(self, rng: Random) -> Weights:
        """What each constructor adds to a total, as an operand. An empty one may add nothing."""
        return {
            c: atom(weight(rng, c.value)) if c.value else str(rng.randint(1, 9))
            for c in self.constructors
            if c.fields or rng.random() < 0.3
        }

    def total(self, function: str, weights: Weights, operator: str = "+") -> str:
        """The alternatives of a function that combines all the weights with `+` or `max`."""

        def body(constructor: Constructor) -> str:
            calls = [f"{function} {child}" for child in constructor.children]
            own = [weights[constructor]] if constructor in weights else []
            return combine(operator, [*own, *calls])

        return self.equations(body)


def combine(operator: str, parts: Iterable[str]) -> str:
    """The sum or the maximum of some operands and calls."""
    first, *rest = list(parts) or ["0"]
    for part in rest:
        first = f"{first} + {part}" if operator == "+" else f"max {_closed(first)} {_closed(part)}"
    return first


def _closed(text: str) -> str:
    return text if text.startswith("(") else atom(text)


LIST = Datatype(
    "List Nat",
    "l",
    (Constructor("nil", "[]"), Constructor("cons", "x :: rest", ("x", "rest"), "x", ("rest",))),
)
COUNTER = Datatype(
    "Nat", "n", (Constructor("zero", "0"), Constructor("succ", "k + 1", ("k",), "k", ("k",)))
)


def tree(rng: Random) -> Datatype:
    """A binary tree with numbers at its leaves, its nodes or both, and perhaps one-child nodes."""
    at_leaves, at_nodes = rng.choice([(True, False), (False, True), (True, True)])
    fields = {"leaf": "x" * at_leaves, "node": "a x b" if at_nodes else "a b"}
    if rng.random() < 0.3:
        fields["wrap"] = rng.choice(["a", "x a"])
    constructors, lines = [], ["inductive Tree"]
    for name, text in fields.items():
        names = tuple(text.split())
        children = tuple(field for field in names if field != "x")
        value = "x" if "x" in names else None
        constructors.append(Constructor(name, f".{name} {text}".strip(), names, value, children))
        binders = "".join(f" ({field} : {'Nat' if field == 'x' else 'Tree'})" for field in names)
        lines.append(f"  | {name}{binders}")
    return Datatype("Tree", "t", tuple(constructors), "\n".join(lines) + "\n\n")


def datatype(rng: Random) -> Datatype:
    """Lists, counters or a kind of tree."""
    return rng.choice([LIST, COUNTER, tree(rng), tree(rng)])
