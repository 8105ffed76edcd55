"""What can be asked about a set of annual fees: directly, and with one more document."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from random import Random

from magnon_verl.lightcone.families.room import usd
from magnon_verl.lightcone.numbers import Unit, round_down, round_half_up, write_number


@dataclass(frozen=True)
class Question:
    """A figure that follows from the right fees of the contracts that count."""

    ask: str
    unit: Unit
    answer: Callable[[Sequence[int]], Fraction | int]
    paper: tuple[str, str, str] | None = None
    """The id, title and text of a further document that it needs."""


def _percent(part: Fraction | int, whole: int) -> Fraction:
    return round_half_up(100 * Fraction(part) / whole, 1)


MEASURES = {
    "total_fees": Question("Their annual fees in all.", "usd", sum),
    "mean_fee": Question(
        "Their mean annual fee, to the nearest dollar.",
        "usd",
        lambda fees: round_half_up(Fraction(sum(fees), len(fees))),
    ),
    "median_fee": Question(
        "Their median annual fee.", "usd", lambda fees: statistics.median(map(Fraction, fees))
    ),
    "top_two": Question(
        "The two largest annual fees together.", "usd", lambda fees: sum(sorted(fees)[-2:])
    ),
    "concentration": Question(
        "The largest fee as a percentage of their total, to the nearest tenth.",
        "percent",
        lambda fees: _percent(max(fees), sum(fees)),
    ),
    "spread": Question(
        "The largest annual fee less the smallest.", "usd", lambda fees: max(fees) - min(fees)
    ),
}


def _growth(rng: Random, total: int) -> Question:
    before = total * rng.randint(45, 90) // 100_000 * 1000
    return Question(
        "The growth of their total fees over the year, in percent to the nearest tenth.",
        "percent",
        lambda fees: _percent(sum(fees) - before, before),
        ("last_year", "Last year's audit", f"The same measure of fees was {usd(before)} then."),
    )


def _per_head(rng: Random, total: int) -> Question:
    staff, contractors = rng.randint(7, 40), rng.randint(2, 9)
    return Question(
        "Their total fees for each employee, to the nearest dollar.",
        "usd",
        lambda fees: round_half_up(Fraction(sum(fees), staff)),
        (
            "headcount",
            "Headcount",
            f"{staff + contractors} people work here: {contractors} are contractors, and the rest "
            "employees.",
        ),
    )


def _indexed(rng: Random, total: int) -> Question:
    rise, years = rng.randint(2, 9), rng.randint(2, 3)
    return Question(
        f"Their total annual fees after {years} rises, to the nearest dollar.",
        "usd",
        lambda fees: round_half_up(sum(fees) * Fraction(100 + rise, 100) ** years),
        ("standard_terms", "Standard terms", f"Every fee rises by {rise}% a year, compounded."),
    )


def _valuation(rng: Random, total: int) -> Question:
    multiple, debt = Fraction(rng.randint(9, 30), 2), rng.randint(1, total // 2000) * 1000
    return Question(
        "The value of the equity, by the investor's method, from their total fees.",
        "usd",
        lambda fees: multiple * sum(fees) - debt,
        (
            "method",
            "The investor's method",
            f"Equity is worth {write_number(multiple, 'multiple')} the annual fees, less the net "
            f"debt of {usd(debt)}.",
        ),
    )


def _margin(rng: Random, total: int) -> Question:
    hosting, support, sales = (total * rng.randint(6, 18) // 10_000 * 100 for _ in range(3))
    return Question(
        "The gross margin on their total fees, in percent to the nearest tenth.",
        "percent",
        lambda fees: _percent(sum(fees) - hosting - support, sum(fees)),
        (
            "costs",
            "Annual costs of these customers",
            f"Cost of revenue: hosting {usd(hosting)} and support {usd(support)}. "
            f"Operating expenses: sales {usd(sales)}.",
        ),
    )


def _cover(rng: Random, total: int) -> Question:
    reserve = total * rng.randint(30, 250) // 100_000 * 1000
    return Question(
        "The months of their total fees that the reserve pays for, rounded down to one decimal.",
        "months",
        lambda fees: round_down(Fraction(12 * reserve, sum(fees)), 1),
        ("reserve", "Board minute", f"The reserve for suppliers is {usd(reserve)}."),
    )


def _overrun(rng: Random, total: int) -> Question:
    monthly = total * rng.randint(60, 95) // 120_000 * 100
    return Question(
        "How far their total fees are over the budget for a year.",
        "usd",
        lambda fees: sum(fees) - 12 * monthly,
        ("budget", "Budget", f"These suppliers may cost {usd(monthly)} a month."),
    )


_FOR_BOTH = {"growth": _growth, "per_head": _per_head, "indexed": _indexed}
FOLLOW_UPS: dict[str, dict[str, Callable[[Random, int], Question]]] = {
    "customer": {**_FOR_BOTH, "valuation": _valuation, "margin": _margin},
    "supplier": {**_FOR_BOTH, "cover": _cover, "overrun": _overrun},
}
"""By the party to the contracts. Each is drawn to suit the total of the fees."""
