"""Graded tasks: C functions composed at random, with gcc's own code as the solution."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from random import Random
from string import Template
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.metic import expressions
from magnon_verl.metic.listing import as_response, gcc_solution
from magnon_verl.metic.prompts import prompt_for
from magnon_verl.metic.task import AsmTask

LEVELS = (0, 1, 2, 3, 4)

_TYPES = {
    "unsigned": "uint8_t,uint16_t,uint32_t,uint64_t",
    "signed": "int8_t,int16_t,int32_t,int64_t",
    "wide": "uint32_t,uint64_t",
    "narrow": "uint8_t,uint16_t,uint32_t",
}
_PIECE = re.compile(r"@(\w+)\(([^()@]*)\)")
# An expression that is all of a `return`, an assignment, a condition or an index.
_WHOLE = re.compile(r"(?:(?<=return )|(?<=[^=!<>]= ))\(.*?\)(?=;)|(?<=if \()\(.*\)(?=\) )")
_ARGUMENT = re.compile(r"\b([er]?[sd]i|[sd]il)\b")


@dataclass(frozen=True)
class Family:
    """An outline of a function. In its file, it follows a line `// name: HOLE=a,b OTHER=1..9`.

    `$HOLE` is one of the choices, and `@value(a, b)` a piece from `expressions`, drawn anew.
    """

    name: str
    level: int
    holes: dict[str, str]
    text: str

    def source(self, rng: Random) -> str:
        values = {}
        for hole, choices in self.holes.items():
            if span := re.fullmatch(r"(\d+)\.\.(\d+)", choices):
                values[hole] = str(rng.randint(int(span[1]), int(span[2])))
            else:
                values[hole] = rng.choice(_TYPES.get(choices, choices).split(","))
        text = _PIECE.sub(
            lambda piece: expressions.draw(rng, piece[1], piece[2].split(", ")),
            Template(self.text).substitute(values),
        )
        text = _WHOLE.sub(lambda whole: expressions.bare(whole[0]), text)
        return f"#include <stdint.h>\n\n{text}\n"


def shape_of(source: str) -> str:
    """The same for functions that differ only in their numbers and their integer types."""
    skeleton = re.sub(r"\bu?int(\d+_t)?\b|\d+", "#", source)
    return hashlib.sha256(skeleton.encode()).hexdigest()[:12]


@cache
def families() -> dict[str, Family]:
    found = {}
    for level in LEVELS:
        text = files(__package__).joinpath("templates", f"level{level}.c").read_text()
        for part in re.split(r"^// ", text, flags=re.MULTILINE)[1:]:
            heading, _, body = part.partition("\n")
            name, _, holes = heading.partition(":")
            choices = dict(hole.partition("=")[::2] for hole in holes.split())
            found[name] = Family(name, level, choices, body.strip())
    return found


class AsmOptions(GeneratorOptions):
    """Options of the generator `metic.asm`."""

    levels: tuple[Annotated[int, Field(ge=0, le=max(LEVELS))], ...] = LEVELS
    """The levels to draw from: one expression; conditions; division and tables; loops; buffers."""
    families: tuple[str, ...] = ()
    """The outlines to draw from. By default, all that those levels have."""
    syntax: Literal["att", "intel"] = "att"
    """The assembly syntax of the prompts and the solutions."""

    def chosen(self) -> list[Family]:
        return [
            family
            for family in families().values()
            if family.level in self.levels and family.name in (self.families or families())
        ]

    @model_validator(mode="after")
    def _leaves_a_family(self) -> Self:
        self.require_known("family", self.families, families())
        if not self.chosen():
            raise ValueError("none of these families is at these levels")
        return self


class AsmGenerator(Generator[AsmOptions]):
    """C functions to compile: arithmetic, branches, division and tables, loops, and buffers."""

    options_type = AsmOptions

    def draft(self, rng: Random, options: AsmOptions) -> Draft:
        family = rng.choice(options.chosen())
        source = family.source(rng)
        while not _reads_its_arguments(_solution(source, options.syntax)):
            source = family.source(rng)
        task, shape = AsmTask(source=source, function="f"), shape_of(source)
        return Draft(
            key=shape,
            family=f"level{family.level}-{family.name}",
            prompt=prompt_for(task, options.syntax),
            task=task,
            solution=_solution(source, options.syntax),
            tags={"level": family.level, "origin": shape},
        )


def _reads_its_arguments(solution: str) -> bool:
    """Random pieces can add up to a constant, which gcc then returns at once."""
    return _ARGUMENT.search(solution) is not None


@lru_cache(maxsize=4096)
def _solution(source: str, syntax: str) -> str:
    return as_response(gcc_solution(source, syntax))
