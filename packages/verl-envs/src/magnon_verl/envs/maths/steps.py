"""The parts that word problems are composed of: openings, steps and questions.

In a wording, `{new}` is the person whose count the part fixes, `{old}` the one before and `{other}`
an earlier one. In the arithmetic, `{x}` and `{y}` are the counts of `old` and `other`. `{a}`, `{b}`
and `{c}` are constants, drawn from the part's ranges.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Part:
    """A sentence, and the arithmetic that it implies."""

    name: str
    wording: str
    arithmetic: str
    ranges: Sequence[Sequence[int]] = ()
    inverse: str = ""
    """The arithmetic that undoes it, if there is any."""

    def reversed(self) -> "Part":
        """The same relation told from the other side, so that it must be solved for the unknown."""
        wording = self.wording.replace("{new}", "{was}").replace("{old}", "{new}")
        return replace(
            self,
            name=f"undo_{self.name}",
            wording=wording.replace("{was}", "{old}"),
            arithmetic=self.inverse,
            inverse=self.arithmetic,
        )


_FEW, _SOME, _PERCENT = range(2, 7), range(2, 40), (10, 20, 25, 30, 40, 50, 60, 75, 80)

GIVEN = Part("given", "{new} has {a} {goods}.", "{a}", [range(6, 121)])
OPENINGS = (
    GIVEN,
    Part(
        "packs",
        "{new} has {a} packs of {b} {goods}, and {c} loose ones.",
        "{a}*{b} + {c}",
        [range(2, 10), range(4, 25), range(2, 12)],
    ),
    Part(
        "sum_and_difference",
        "{new} and a neighbour have {a} {goods} together, and {new} has {b} more than the "
        "neighbour.",
        "({a} + {b})/2",
        [range(41, 200), _SOME],
    ),
    Part(
        "sum_and_ratio",
        "{new} and a cousin share {a} {goods}, so that {new} has {b} for every {c} that the "
        "cousin has.",
        "{a}*{b}/({b} + {c})",
        [range(20, 300), (2, 4, 8), (3, 5, 7)],
    ),
    Part(
        "equation",
        "If {new} had {a} times as many {goods} and then lost {b}, that would be {c} more than "
        "{new} has now.",
        "({b} + {c})/({a} - 1)",
        [range(3, 7), _SOME, range(10, 200)],
    ),
)

SIMPLE_STEPS = (
    Part("more", "{new} has {a} more {goods} than {old}.", "{x} + {a}", [_SOME], "{x} - {a}"),
    Part("fewer", "{new} has {a} fewer {goods} than {old}.", "{x} - {a}", [_SOME], "{x} + {a}"),
    Part("times", "{new} has {a} times as many {goods} as {old}.", "{a}*{x}", [_FEW], "{x}/{a}"),
    Part(
        "fraction",
        "{new} has {a}/{b} as many {goods} as {old}.",
        "{x}*{a}/{b}",
        [(1, 2), (3, 5, 7)],
        "{x}*{b}/{a}",
    ),
    Part(
        "percent_more",
        "{new} has {a}% more {goods} than {old}.",
        "{x}*(100 + {a})/100",
        [_PERCENT],
        "{x}*100/(100 + {a})",
    ),
    Part(
        "percent_fewer",
        "{new} has {a}% fewer {goods} than {old}.",
        "{x}*(100 - {a})/100",
        [_PERCENT],
        "{x}*100/(100 - {a})",
    ),
    Part(
        "times_and_more",
        "{new} has {b} more than {a} times as many {goods} as {old}.",
        "{a}*{x} + {b}",
        [_FEW, _SOME],
        "({x} - {b})/{a}",
    ),
    Part(
        "evened",
        "If {new} gave {old} {a} {goods}, the two would have equally many.",
        "{x} + 2*{a}",
        [range(2, 20)],
        "{x} - 2*{a}",
    ),
    Part(
        "together",
        "{new} and {old} have {a} {goods} together.",
        "{a} - {x}",
        [range(30, 400)],
    ),
    Part(
        "mean_with",
        "On average, {new} and {old} have {a} {goods} each.",
        "2*{a} - {x}",
        [range(20, 200)],
    ),
    Part(
        "boxes",
        "{new} has as many {goods} as {old} would need boxes, with at most {a} {goods} to a box.",
        "ceil({x}/{a})",
        [range(3, 9)],
    ),
    Part(
        "series",
        "{new} got all of their {goods} in {a} days: on the first as many as {old} has, and on "
        "each later day {b} more than on the day before.",
        "{a}*(2*{x} + ({a} - 1)*{b})/2",
        [range(3, 8), range(2, 10)],
    ),
)
REVERSED_STEPS = tuple(step.reversed() for step in SIMPLE_STEPS if step.inverse)
JOINING_STEPS = (
    Part("sum", "{new} has as many {goods} as {old} and {other} together.", "{x} + {y}"),
    Part(
        "gap",
        "The number of {new}'s {goods} is the difference between {old}'s and {other}'s.",
        "abs({x} - {y})",
    ),
    Part(
        "mean", "{new} has the mean of {old}'s and {other}'s numbers of {goods}.", "({x} + {y})/2"
    ),
    Part(
        "weighted",
        "{new} has {a} {goods} for each one of {old}'s, less one for each of {other}'s.",
        "{a}*{x} - {y}",
        [_FEW],
    ),
)

QUESTIONS = (
    Part("count", "How many {goods} does {old} have?", "{x}"),
    Part("total", "How many {goods} do {old} and {other} have together?", "{x} + {y}"),
    Part(
        "profit",
        "{old} sells all of their {goods} at ${a} each, and pays a fee of ${b}. How many dollars "
        "are left?",
        "{a}*{x} - {b}",
        [range(2, 15), _SOME],
    ),
    Part(
        "discount",
        "The {goods} are worth ${a} each. How many dollars does {old} get by selling all of "
        "theirs at {b}% off?",
        "{a}*{x}*(100 - {b})/100",
        [range(2, 21), _PERCENT],
    ),
    Part(
        "days",
        "{old} gives away {a} of their {goods} at once, and then {b} a day. How many days does "
        "it take until none is left?",
        "({x} - {a})/{b}",
        [_SOME, range(2, 9)],
    ),
    Part("pairs", "In how many ways can {old} choose two of their {goods}?", "comb({x}, 2)"),
    Part(
        "multiple",
        "What is the smallest positive number that both {a} and the number of {old}'s {goods} "
        "divide?",
        "lcm({x}, {a})",
        [(4, 6, 8, 9, 10, 12, 14, 15, 18, 20)],
    ),
)
FRACTION_QUESTIONS = (
    Part(
        "share",
        "What fraction of the {goods} that {old} and {other} have together is {old}'s?",
        "{x}/({x} + {y})",
    ),
    Part(
        "draws",
        "{old} and {other} put their {goods} in one bag, and {a} are drawn without replacement. "
        "What is the probability that all of those are {old}'s? Give a fraction.",
        "comb({x}, {a})/comb({x} + {y}, {a})",
        [(2, 3)],
    ),
)
