"""Random pieces of C, from which the generator composes functions.

Each operand is used once, so that no part cancels another. The operands should be unsigned.
"""

from collections.abc import Callable, Sequence
from random import Random

_JOINS = ("+", "-", "^", "&", "|")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_MASKS = (7, 15, 31, 63, 127)


def step(rng: Random, operand: str) -> str:
    """One operation on the operand, with a constant if it needs one."""
    steps = (
        f"({operand} + {rng.randint(1, 99)})",
        f"({operand} - {rng.randint(1, 99)})",
        f"({operand} * {rng.choice([3, 5, 6, 7, 9, 10, 12, 17, 24, 33])})",
        f"({operand} ^ {rng.randint(1, 127)})",
        f"({operand} | {rng.randint(1, 15)})",
        f"({operand} & {rng.choice(_MASKS)})",
        f"({operand} >> {rng.randint(1, 4)})",
        f"({operand} << {rng.randint(1, 4)})",
        f"(~{operand})",
    )
    return rng.choice(steps)


def value(rng: Random, *operands: str) -> str:
    """An expression in all the operands. It can stand as an operand itself."""
    if len(operands) == 1:
        return step(rng, operands[0]) if rng.random() < 0.75 else operands[0]
    shuffled = rng.sample(operands, len(operands))
    cut = rng.randrange(1, len(operands))
    return f"({value(rng, *shuffled[:cut])} {rng.choice(_JOINS)} {value(rng, *shuffled[cut:])})"


def mix(rng: Random, *operands: str) -> str:
    """A `value` with one more `step`."""
    return step(rng, value(rng, *operands))


def check(rng: Random, first: str, second: str | None = None) -> str:
    """A condition that holds for some inputs and not for others."""
    comparison = rng.choice(_COMPARISONS)
    if second is not None:
        side = rng.choice([first, f"({first} >> {rng.randint(1, 3)})", f"({first} ^ 1)"])
        return f"({side} {comparison} {second})"
    low = rng.randint(2, 60)
    tests = (
        f"({first} {comparison} {low})",
        f"(({first} & {rng.choice(_MASKS)}) {comparison} {rng.randint(1, 6)})",
        f"({first} & {1 << rng.randrange(7)})",
        f"({first} >= {low} && {first} <= {low + rng.randint(2, 60)})",
    )
    return rng.choice(tests)


def condition(rng: Random, *operands: str) -> str:
    """A `check` of two operands, or a `check` of each, joined."""
    first, second = rng.sample(operands, 2)
    if rng.random() < 0.5:
        return check(rng, first, second)
    return f"({check(rng, first)} {rng.choice(['&&', '||'])} {check(rng, second)})"


def arms(rng: Random, *operands: str) -> str:
    """The cases of a `switch` that is dense enough for a jump table."""
    labels = sorted(rng.sample(range(9), rng.randint(5, 7)))
    chosen = (rng.sample(operands, rng.randint(1, len(operands))) for _ in labels)
    results = (bare(step(rng, some[0]) if len(some) == 1 else value(rng, *some)) for some in chosen)
    return "\n    ".join(f"case {n}: return {r};" for n, r in zip(labels, results, strict=True))


def entries(rng: Random, count: str) -> str:
    """The contents of a table."""
    return ", ".join(map(str, rng.sample(range(256), int(count))))


def bare(expression: str) -> str:
    """The expression without the brackets around the whole of it."""
    depth = 0
    for index, character in enumerate(expression):
        depth += (character == "(") - (character == ")")
        if not depth:
            return expression[1:-1] if 0 < index == len(expression) - 1 else expression
    return expression


_PIECES: dict[str, Callable[..., str]] = {
    piece.__name__: piece for piece in (step, value, mix, check, condition, arms, entries)
}


def draw(rng: Random, piece: str, operands: Sequence[str]) -> str:
    """A piece by the name that a template gives it."""
    return _PIECES[piece](rng, *operands)
