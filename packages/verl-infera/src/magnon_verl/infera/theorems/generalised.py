"""Level 3: the statement fixes an argument that the recursion changes.

Induction on it as it stands fails. The proof must first find the claim for every such argument.
"""

from collections.abc import Callable, Mapping
from random import Random

from magnon_verl.infera.theorems.datatypes import Constructor, Datatype, combine, datatype
from magnon_verl.infera.theorems.template import Theorem, fill
from magnon_verl.infera.theorems.terms import atom

_OWN = ""
Order = Mapping[Constructor, list[str]]


def accumulator(rng: Random) -> Theorem:
    """A loop with a running sum or maximum agrees with the plain recursion."""
    data, operator = datatype(rng), rng.choice(["+", "+", "max"])
    weights, start = data.weights(rng), rng.randint(1, 20)

    def update(c: Constructor, state: str) -> str:
        own = [weights[c]] if c in weights else []
        return combine(operator, [state, *own])

    return fill(
        "accumulator",
        **data.holes(),
        total=data.total("total", weights, operator),
        loop=_threaded(data, "loop", _order(rng, data), update),
        start=start,
        general=combine(operator, ["s", f"total {data.variable}"]),
        special=combine(operator, [str(start), f"total {data.variable}"]),
    )


def collector(rng: Random) -> Theorem:
    """Consing onto an accumulator lists the same items as appending does."""
    data = datatype(rng)
    weights, order = data.weights(rng), _order(rng, data)

    def update(c: Constructor, state: str) -> str:
        return f"{weights[c]} :: {state}" if c in weights else state

    def appended(c: Constructor) -> str:
        own = f"[{weights[c]}]" if c in weights else "[]"
        return " ++ ".join(f"items {part}" if part else own for part in reversed(order[c]))

    collect = _threaded(data, "collect", order, update)
    return fill("collector", **data.holes(), items=data.equations(appended), collect=collect)


def position(rng: Random) -> Theorem:
    """Starting a position-weighted sum further on adds a multiple of a count."""
    data = datatype(rng)
    weights = data.weights(rng)
    factors = {c: str(rng.randint(2, 9)) for c in weights}
    start, shift = rng.randint(0, 9), rng.randint(1, 9)

    def weighted(c: Constructor) -> str:
        own = [f"{factors[c]} * i", weights[c]] if c in weights else []
        calls = [f"score {child} ({rng.randint(1, 3)} + i)" for child in c.children]
        return combine("+", [*own, *calls])

    return fill(
        "position",
        **data.holes(),
        score=data.equations(weighted, "i"),
        count=data.total("count", factors),
        start=start,
        shift=shift,
        later=start + shift,
    )


def invariant(rng: Random) -> Theorem:
    """Every step of a machine keeps a remainder or a bound."""
    data = datatype(rng)
    weights, m = data.weights(rng), rng.randint(3, 12)
    start = rng.randint(1, m - 1)
    claim, steps = rng.choice(
        [
            (f"% {m} = {start}", [f"{{s}} + {m} * {{w}}", f"{m + 1} * {{s}} + {m} * {{w}}"]),
            (f"< {m}", [f"({{s}} + {{w}} % {m}) / 2", f"max {{s}} ({{w}} % {m})"]),
            (f"≥ {start}", ["{s} + {w}", "2 * {s} + {w}", f"({{s}} + {{w}} + {start}) / 2"]),
        ]
    )
    chosen = {c: rng.choice(steps) for c in weights}

    def update(c: Constructor, state: str) -> str:
        return chosen[c].format(s=atom(state), w=weights[c]) if c in weights else state

    order = _order(rng, data, own_first=True)
    return fill(
        "invariant",
        **data.holes(),
        run=_threaded(data, "run", order, update),
        claim=claim,
        start=start,
        cases=_cases(data, order, "run", "_"),
    )


def simulation(rng: Random) -> Theorem:
    """Two machines stay in step, one a linear function of the other."""
    data = datatype(rng)
    weights, order = data.weights(rng), _order(rng, data, own_first=True)
    scale, start = rng.randint(2, 9), rng.randint(1, 9)
    offset = rng.choice([0, rng.randint(1, 9)])
    growth = {c: "" if offset else rng.choice(["", f"{rng.randint(2, 9)} * "]) for c in weights}

    def machine(name: str, factor: str) -> str:
        def update(c: Constructor, state: str) -> str:
            return f"{growth[c]}{state} + {factor}{weights[c]}" if c in weights else state

        return _threaded(data, name, order, update)

    return fill(
        "simulation",
        **data.holes(),
        small=machine("small", ""),
        large=machine("large", f"{scale} * "),
        scale=scale,
        offset=f" + {offset}" * (offset > 0),
        start=start,
        scaled=scale * start + offset,
        cases=_cases(data, order, "small, large", "_ _"),
    )


def _order(rng: Random, data: Datatype, own_first: bool = False) -> Order:
    """When each constructor visits its children, and when it updates the state itself.

    An only child comes after the update, or the state would not change in the recursion.
    """
    order = {}
    for c in data.constructors:
        order[c] = rng.sample(c.children, len(c.children))
        free = len(c.children) > 1 and not own_first
        order[c].insert(rng.randint(0, 2) if free else 0, _OWN)
    return order


def _threaded(
    data: Datatype, function: str, order: Order, update: Callable[[Constructor, str], str]
) -> str:
    """The alternatives of a function that passes a state `s` through the whole structure."""

    def body(c: Constructor) -> str:
        state = "s"
        for part in order[c]:
            state = update(c, state) if part == _OWN else f"{function} {part} {atom(state)}"
        return state

    return data.equations(body, "s")


def _cases(data: Datatype, order: Order, functions: str, states: str) -> str:
    """An induction's cases: the claim holds after the update, and then after each child."""
    lines = []
    for c in data.constructors:
        proof = "by omega"
        for child in order[c][1:]:
            proof = f"ih_{child} {states} ({proof})"
        binders = " ".join([c.name, *c.fields, *(f"ih_{child}" for child in c.children)])
        closing = f"exact {proof}" if c.children else "omega"
        lines.append(f"| {binders} => simp only [{functions}] <;> {closing}")
    return "\n  ".join(lines)
