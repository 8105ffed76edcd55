"""Random arithmetic on the natural numbers, as Lean text."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

# Each takes an operand and a constant, and `omega` understands them all.
_STEPS: dict[str, Callable[[int, int], int]] = {
    "{x} + {k}": lambda x, k: x + k,
    "{k} * {x}": lambda x, k: k * x,
    "{x} - {k}": lambda x, k: max(x - k, 0),
    "{x} / {k}": lambda x, k: x // k,
    "{x} % {k}": lambda x, k: x % k,
    "min {x} {k}": min,
    "max {x} {k}": max,
}


@dataclass(frozen=True)
class Step:
    """One operation with a constant."""

    form: str
    constant: int

    @classmethod
    def draw(cls, rng: Random) -> "Step":
        """Any operation, with a small constant."""
        return cls(rng.choice(list(_STEPS)), rng.randint(2, 9))

    def text(self, operand: str) -> str:
        """The operation as Lean writes it."""
        return self.form.format(x=atom(operand), k=self.constant)

    def apply(self, operand: int) -> int:
        """Its result."""
        return _STEPS[self.form](operand, self.constant)


def atom(text: str) -> str:
    """The text, in brackets if it needs them to be an operand."""
    return f"({text})" if " " in text else text


def predicate(rng: Random, x: str) -> str:
    """A decidable condition that some numbers meet."""
    k = rng.randint(2, 9)
    return rng.choice([f"{x} < {k}", f"{k} ≤ {x}", f"{x} % {k} = {rng.randrange(k)}", f"{x} ≠ {k}"])


def weight(rng: Random, x: str) -> str:
    """What an element adds to a total. Proofs treat it as an unknown."""
    inner = rng.choice([x, Step.draw(rng).text(x), Step.draw(rng).text(x)])
    choices = [
        inner,
        Step.draw(rng).text(inner),
        f"{x} * {atom(inner)}",
        f"if {predicate(rng, x)} then {inner} else {rng.randint(0, 3)}",
    ]
    return rng.choice(choices)
