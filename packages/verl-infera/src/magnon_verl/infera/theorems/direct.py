"""Levels 1 and 2: theorems that a tactic, a few steps or one plain induction proves."""

from collections import Counter
from itertools import pairwise, product
from math import prod
from random import Random

from magnon_verl.infera.theorems.datatypes import Constructor, combine, datatype
from magnon_verl.infera.theorems.template import Theorem, fill
from magnon_verl.infera.theorems.terms import Step, atom


def arithmetic(rng: Random) -> Theorem:
    """A closed expression has its value."""
    text, value = _evaluated(rng, {str(n): n for n in rng.sample(range(2, 99), rng.randint(2, 3))})
    return fill("arithmetic", expression=text, value=value)


def linear(rng: Random) -> Theorem:
    """Bounds on some numbers bound a sum of terms in them."""
    names = "xyz"[: rng.randint(1, 2)]
    hypotheses, terms, bound = [], [], 0
    for name in names:
        most, strict = rng.randint(10, 40), rng.random() < 0.5
        hypotheses.append(f"(h{name} : {name} {'<' if strict else '≤'} {most + strict})")
        text = name
        for step in (Step.draw(rng) for _ in range(rng.randint(1, 2))):
            text, most = step.text(text), max(map(step.apply, range(most + 1)))
        terms.append(text if len(names) == 1 else atom(text))
        bound += most
    given = " ".join(hypotheses)
    return fill("linear", names=" ".join(names), given=given, sum=" + ".join(terms), bound=bound)


def length(rng: Random) -> Theorem:
    """The length of a list that is built from another."""
    text, copies, added = "l", 1, 0
    for _ in range(rng.randint(2, 4)):
        inner, k = atom(text), rng.randint(2, 9)
        text, more_copies, more = rng.choice(
            [
                (f"{inner}.reverse", 0, 0),
                (f"{inner}.map (· + {k})", 0, 0),
                (f"{k} :: {inner}", 0, 1),
                (f"{inner} ++ [{k}, {k + 1}]", 0, 2),
                (f"{inner} ++ l", 1, 0),
                (f"List.range {k} ++ {inner}", 0, k),
            ]
        )
        copies, added = copies + more_copies, added + more
    value = f"{copies} * " * (copies > 1) + "l.length" + f" + {added}" * (added > 0)
    return fill("length", list=atom(text), value=value)


def chain(rng: Random) -> Theorem:
    """Implications from `p` to `z`, some through a conjunction or a contrapositive."""
    atoms = ["p", *"qrstu"[: rng.randint(2, 5)], "z"]
    hypotheses, steps = [], []
    for number, (given, wanted) in enumerate(pairwise(atoms), 1):
        h = f"h{number}"
        claim, proof = rng.choice(
            [
                (f"{given} → {wanted}", f"{h} h{given}"),
                (f"{given} ↔ {wanted}", f"{h}.mp h{given}"),
                (f"{wanted} ↔ {given}", f"{h}.mpr h{given}"),
                (f"{given} → p ∧ {wanted}", f"({h} h{given}).2"),
                (f"¬{given} ∨ {wanted}", f"{h}.neg_resolve_left h{given}"),  # noqa: RUF001
                (f"¬{wanted} → ¬{given}", f"Classical.byContradiction fun no => {h} no h{given}"),
            ]
        )
        hypotheses.append(f"({h} : {claim})")
        steps.append(f"have h{wanted} : {wanted} := {proof}")
    given = " ".join(hypotheses)
    return fill("chain", atoms=" ".join(atoms), given=given, steps="\n  ".join(steps))


def witness(rng: Random) -> Theorem:
    """Two equations have a common solution."""
    solution = {"x": rng.randint(2, 30), "y": rng.randint(2, 30)}
    claims = ("{} = {}".format(*_evaluated(rng, solution)) for _ in range(2))
    return fill("witness", claims=" ∧ ".join(claims), **solution)


def expand(rng: Random) -> Theorem:
    """A product of sums equals its expansion."""
    factors = [
        {name: rng.choice([1, rng.randint(2, 9)]) for name in rng.sample(["x", "y", "z", ""], 2)}
        for _ in range(rng.randint(2, 3))
    ]
    expansion: Counter[str] = Counter()
    for picked in product(*(factor.items() for factor in factors)):
        names, coefficients = zip(*picked, strict=True)
        expansion["".join(sorted(names))] += prod(coefficients)
    left = " * ".join(f"({_polynomial(factor)})" for factor in factors)
    return fill("expand", product=left, expansion=_polynomial(expansion))


def totals(rng: Random) -> Theorem:
    """One total over a structure is, or bounds, a combination of two others."""
    data = datatype(rng)
    first, second = data.weights(rng), data.weights(rng)
    a, relation = rng.randint(2, 9), rng.choice("=≥")

    def both(c: Constructor) -> str:
        parts = [f"{a} * {first[c]}"] if c in first else []
        parts += [second[c]] if c in second else []
        return combine("+", [*parts, *["1"] * (relation == "≥" and bool(c.children))])

    return fill(
        "totals",
        **data.holes(),
        first=data.total("first", first),
        second=data.total("second", second),
        both=data.total("both", {c: both(c) for c in data.constructors}),
        a=a,
        relation=relation,
    )


def _evaluated(rng: Random, operands: dict[str, int]) -> tuple[str, int]:
    """An expression in all the operands, and its value."""
    text, value = "", 0
    for name, number in operands.items():
        if rng.random() < 0.6:
            step = Step.draw(rng)
            name, number = step.text(name), step.apply(number)
        sign = rng.choice("+*")
        value = value * number if text and sign == "*" else value + number
        text = f"{atom(text)} {sign} {atom(name)}" if text else name
    return text, value


def _polynomial(coefficients: dict[str, int]) -> str:
    """A monomial is named by its variables' letters."""
    return " + ".join(
        " * ".join([*[str(coefficient)] * (coefficient > 1 or not names), *names])
        for names, coefficient in sorted(coefficients.items(), key=lambda item: -len(item[0]))
    )
