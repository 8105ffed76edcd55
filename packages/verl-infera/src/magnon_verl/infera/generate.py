"""Theorems that need no library, each with a proof, in four levels of difficulty."""

import hashlib
import re
from collections.abc import Callable
from random import Random
from typing import Annotated

from pydantic import Field

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.infera.answers import fenced
from magnon_verl.infera.prompts import prompt_for
from magnon_verl.infera.task import LeanTask
from magnon_verl.infera.theorems import direct, generalised, layered
from magnon_verl.infera.theorems.template import Theorem

FAMILIES: dict[int, tuple[Callable[[Random], Theorem], ...]] = {
    1: (direct.arithmetic, direct.linear, direct.length),
    2: (direct.chain, direct.witness, direct.expand, direct.totals),
    3: (
        generalised.accumulator,
        generalised.collector,
        generalised.position,
        generalised.invariant,
        generalised.simulation,
    ),
    4: (layered.pipeline, layered.flattened, layered.compiler),
}


class ProofOptions(GeneratorOptions):
    """Options of the generator `infera.lean`."""

    levels: tuple[Annotated[int, Field(ge=1, le=4)], ...] = Field((1, 2, 3, 4), min_length=1)
    """The levels to draw from: one tactic; a few steps; a generalised induction; helper lemmas."""


class ProofGenerator(Generator[ProofOptions]):
    """Theorems about numbers, logic, lists, trees and small programs that need no Mathlib."""

    options_type = ProofOptions

    def draft(self, rng: Random, options: ProofOptions) -> Draft:
        level = rng.choice(options.levels)
        family = rng.choice(FAMILIES[level])
        theorem = family(rng)
        task = LeanTask(header=theorem.header, formal_statement=theorem.statement)
        shape = shape_of(task)
        whole = f"{theorem.lemmas}{theorem.statement}\n{theorem.proof}"
        return Draft(
            key=shape,
            family=f"level{level}-{family.__name__}",
            prompt=prompt_for(task),
            task=task,
            solution=fenced(theorem.proof if level == 1 else whole),
            tags={"level": level, "origin": shape},
        )


def shape_of(task: LeanTask) -> str:
    """The same for tasks that differ only in their numbers. Names are never drawn."""
    skeleton = re.sub(r"\d+", "#", task.header + task.formal_statement)
    return hashlib.sha256(skeleton.encode()).hexdigest()[:12]
