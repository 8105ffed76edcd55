"""Seeded RTL tasks, from one-line logic up to FIFOs and state machines."""

import zlib
from collections.abc import Callable
from random import Random
from typing import Self

from pydantic import model_validator

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.volterra.cosim.task import CocotbTask
from magnon_verl.volterra.generate import combinational, machines, one_line, registers
from magnon_verl.volterra.generate.problem import Problem

LEVELS: dict[int, dict[str, Callable[[Random], Problem]]] = {
    1: one_line.FAMILIES,
    2: {
        "truth_table": combinational.table,
        "priority_encoder": combinational.priority_encoder,
        "decoder": combinational.decoder,
        "shuffle": combinational.shuffle,
    },
    3: {
        "counter": registers.counter,
        "shift_register": registers.shift_register,
        "lfsr": registers.lfsr,
    },
    4: {"alu": combinational.alu, "detector": machines.detector},
    5: {"fifo": registers.fifo, "state_machine": machines.state_machine},
}
FAMILIES = {name: make for level in LEVELS.values() for name, make in level.items()}
_LEVEL_OF = {name: level for level, families in LEVELS.items() for name in families}


class RtlOptions(GeneratorOptions):
    """With neither `levels` nor `families`, every level is as likely as the next."""

    levels: tuple[int, ...] = ()
    """The levels to draw from, 1 to 5."""
    families: tuple[str, ...] = ()
    """The kinds of design to draw from, such as `counter` or `fifo`."""
    prefill: bool = False
    """Start the answer for the model, and leave the interface out of the prompt."""

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.levels and self.families:
            raise ValueError("give `levels` or `families`, not both")
        self.require_known("level", self.levels, LEVELS)
        self.require_known("family", self.families, FAMILIES)
        return self


def draw(rng: Random, options: RtlOptions) -> Problem:
    """One problem from the chosen families or levels."""
    names = options.families or list(LEVELS[rng.choice(options.levels or list(LEVELS))])
    return FAMILIES[rng.choice(names)](rng)


class RtlGenerator(Generator[RtlOptions]):
    """RTL design tasks in five levels, each with a solution and cocotb tests."""

    options_type = RtlOptions

    def draft(self, rng: Random, options: RtlOptions) -> Draft:
        problem = draw(rng, options)
        opening, closing = f"```verilog\n{problem.header}\n", "\nendmodule\n```"
        one_statement = options.prefill and problem.lead_in
        return Draft(
            key=problem.key,
            family=problem.family,
            tags={"level": _LEVEL_OF[problem.family]},
            prompt=problem.description if options.prefill else problem.prompt,
            task=CocotbTask(
                top=problem.top,
                tests=problem.tests,
                reference=problem.source,
                seed=zlib.crc32(problem.key.encode()),
            ),
            solution=opening + problem.body + closing,
            prefill=opening + problem.lead_in if options.prefill else None,
            stop=";" if one_statement else None,
            suffix=closing if one_statement else None,
        )
