"""The generator `lightcone.drill`."""

from random import Random
from typing import Annotated, Self

from pydantic import Field, model_validator

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.lightcone import rendering
from magnon_verl.lightcone.answers import right_answers
from magnon_verl.lightcone.composition.compose import LEVELS, compose
from magnon_verl.lightcone.families import FAMILIES
from magnon_verl.lightcone.scenario import DrillTask, Scenario

_BRIEFING = (
    "You are the finance lead of a company that is raising its Series B. Answer the lead "
    "investor's due-diligence requests from the data room. Its documents may disagree."
)


class DrillOptions(GeneratorOptions):
    """Which drills to make."""

    levels: tuple[Annotated[int, Field(ge=1, le=5)], ...] = Field(default=LEVELS, min_length=1)
    """The levels of composed drills to mix."""
    families: tuple[str, ...] = ()
    """Fixed kinds of drill to make instead. Their test drills differ only in names and numbers."""
    brief: bool = False
    """Leaves the instructions out of the prompt, for a model that was warm-started."""

    @model_validator(mode="after")
    def _families_exist(self) -> Self:
        self.require_known("family", self.families, FAMILIES)
        if self.families and self.levels != LEVELS:
            raise ValueError("give `levels` or `families`, not both")
        return self


class DrillGenerator(Generator[DrillOptions]):
    """Composed Series B due-diligence drills in five levels, from one table to a whole closing."""

    options_type = DrillOptions

    def draft(self, rng: Random, options: DrillOptions) -> Draft:
        tags: dict[str, str | int | float] = {}
        if options.families:
            family = rng.choice(options.families)
            room = FAMILIES[family](rng)
        else:
            family, level = "composed", rng.choice(options.levels)
            shape, room = compose(rng, level)
            tags = {"level": level, "origin": str(shape)}
        scenario = Scenario(
            briefing=_BRIEFING, documents=tuple(room.documents), requests=tuple(room.requests)
        )
        return Draft(
            key=repr(right_answers(scenario.objectives)),
            family=family,
            prompt=rendering.prompt(scenario, multi_turn=options.multi_turn, brief=options.brief),
            task=DrillTask(scenario=scenario),
            solution=rendering.solution(scenario, multi_turn=options.multi_turn),
            tags=tags,
        )
