"""Word problems with exact answers, composed of an opening, a chain of steps and a question."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import Annotated

from pydantic import Field

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.envs.calculator import evaluate
from magnon_verl.envs.maths import steps
from magnon_verl.envs.maths.steps import Part
from magnon_verl.envs.rewards import MathTask

_NAMES = ("Asha", "Bruno", "Chen", "Dalia", "Emeka", "Freya", "Goran", "Hana", "Ivo", "Jun", "Kofi")
_GOODS = ("notebooks", "candles", "plants", "tickets", "mugs", "batteries", "stamps", "maps")
_CHAIN_LENGTHS = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6}
_LARGEST_COUNT = 2000
_LONGEST_EXPRESSION = 900
_TRIES = 12


class MathOptions(GeneratorOptions):
    """How hard the problems are."""

    levels: tuple[Annotated[int, Field(ge=1, le=5)], ...] = Field((1, 2, 3, 4, 5), min_length=1)
    """The levels to mix: from one step at level 1 to six shuffled ones at level 5."""


@dataclass(frozen=True)
class _Count:
    """What one part works out."""

    person: str
    value: Fraction
    sentence: str
    working: str
    """The arithmetic of this part alone."""
    expression: str
    """The same, back to the numbers that the problem gives."""


class MathGenerator(Generator[GeneratorOptions]):
    """Word problems composed of arithmetic, ratios, equations and probability, in five levels."""

    options_type = MathOptions

    def draft(self, rng: Random, options: GeneratorOptions) -> Draft:
        level = rng.choice(MathOptions.model_validate(options.model_dump()).levels)
        goods = rng.choice(_GOODS)
        people = rng.sample(_NAMES, len(_NAMES))
        shape, counts = _solvable(rng, level, people, goods)
        *facts, asked = counts
        sentences = [fact.sentence for fact in facts]
        if level >= 4:
            sentences += _distractions(rng, facts, people[-1], goods)
            rng.shuffle(sentences)
        final = f"The answer is \\boxed{{{asked.value}}}."
        call = json.dumps({"name": "calculator", "arguments": {"expression": asked.expression}})
        lines = [f"{fact.person} has {_equation(fact)} {goods}." for fact in facts]
        worked = "\n".join([*lines, f"That gives {_equation(asked)}.", final])
        return Draft(
            key=asked.expression,
            family="story",
            prompt=f"{' '.join(sentences)} {asked.sentence}\n"
            "Put the final answer inside \\boxed{}.",
            task=MathTask(answer=str(asked.value)),
            solution=[f"<tool_call>{call}</tool_call>", final] if options.multi_turn else worked,
            tags={"level": level, "origin": " ".join(part.name for part in shape)},
        )


def _solvable(
    rng: Random, level: int, people: Sequence[str], goods: str
) -> tuple[list[Part], list[_Count]]:
    """A shape, with numbers that make every count a whole one."""
    while True:
        shape = _shape(rng, level)
        for _ in range(_TRIES):
            counts: list[_Count] = []
            for part, person in zip(shape, people, strict=False):
                count = _count(rng, part, counts, person, goods)
                if count is None:
                    break
                counts.append(count)
            else:
                return shape, counts


def _shape(rng: Random, level: int) -> list[Part]:
    shape = [rng.choice(steps.OPENINGS[: 2 if level < 3 else None])]
    for place in range(_CHAIN_LENGTHS[level]):
        choices = steps.SIMPLE_STEPS + steps.REVERSED_STEPS * (level >= 3)
        choices += steps.JOINING_STEPS * (place > 0)
        shape.append(rng.choice([step for step in choices if step != shape[-1]]))
    return [*shape, rng.choice(steps.QUESTIONS + steps.FRACTION_QUESTIONS * (level >= 2))]


def _count(
    rng: Random, part: Part, before: Sequence[_Count], person: str, goods: str
) -> _Count | None:
    """The part with constants that suit the counts before it, or None if none were found."""
    earlier = before[-1:]
    if len(before) > 1:
        earlier = [before[-1], rng.choice(before[:-1])]
    names = dict(zip(("old", "other"), (count.person for count in earlier), strict=False))
    values = dict(zip("xy", (count.value for count in earlier), strict=False))
    nested = dict(zip("xy", (f"({count.expression})" for count in earlier), strict=False))
    for _ in range(_TRIES if part.ranges else 1):
        constants = dict(zip("abc", map(rng.choice, part.ranges), strict=False))
        working = part.arithmetic.format(**values, **constants)
        value = Fraction(evaluate(working))
        expression = part.arithmetic.format(**nested, **constants)
        if _suits(part, value) and len(expression) <= _LONGEST_EXPRESSION:
            sentence = part.wording.format(new=person, goods=goods, **names, **constants)
            return _Count(person, value, sentence, working, expression)
    return None


def _suits(part: Part, value: Fraction) -> bool:
    if part in steps.FRACTION_QUESTIONS:
        return 0 < value < 1
    return (
        value.denominator == 1
        and value > 2
        and (value <= _LARGEST_COUNT or part in steps.QUESTIONS)
    )


def _distractions(rng: Random, facts: Sequence[_Count], person: str, goods: str) -> list[str]:
    """A true sentence about someone whom the question does not need."""
    known = facts[: rng.randint(1, len(facts))]
    count = _count(rng, rng.choice(steps.SIMPLE_STEPS), known, person, goods)
    return [count.sentence] if count else []


def _equation(count: _Count) -> str:
    return (
        count.working if count.working == str(count.value) else f"{count.working} = {count.value}"
    )
