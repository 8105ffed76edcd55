"""Seeded tasks for `volterra.ppa`: designs that waste area or time in a way that engineers know."""

import re
from dataclasses import dataclass
from pathlib import Path
from random import Random
from string import Template
from typing import Self

from pydantic import Field, model_validator

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.volterra.ppa.prompt import ppa_prompt
from magnon_verl.volterra.ppa.task import Objective, PpaTask
from magnon_verl.volterra.verilog.hole import as_response


@dataclass(frozen=True)
class Family:
    """A file in `templates/`: a header, the reference's body, and a better one."""

    level: int
    objective: Objective
    widths: range
    """Wide enough for a clear gain, and narrow enough for a quick proof."""


FAMILIES = {
    "shared_adder": Family(1, "area", range(6, 33)),
    "shared_operand": Family(1, "area", range(4, 25)),
    "shared_shifter": Family(1, "area", range(8, 25)),
    "shared_multiplier": Family(1, "area", range(3, 7)),
    "add_or_subtract": Family(2, "area", range(6, 25)),
    "common_factor": Family(2, "area", range(4, 6)),
    "constant_factor": Family(2, "area", range(8, 13)),
    "sum_compared": Family(2, "area", range(12, 21)),
    "ripple_carry": Family(2, "delay", range(16, 41)),
    "late_select": Family(3, "delay", range(8, 21)),
    "registered_operands": Family(3, "area", range(3, 8)),
    "wide_counter": Family(3, "area", range(8, 17)),
    "ring_counter": Family(4, "area", range(10, 17)),
    "unbalanced_stages": Family(4, "area_delay", range(4, 8)),
}
_TOPS = ("unit", "datapath", "stage", "core", "engine", "slice", "lane", "block")
_OPERANDS = ("a b c d", "p q r t", "x0 x1 x2 x3", "in_a in_b in_c in_d", "op1 op2 op3 op4")
_SELECTS = ("s", "sel", "mode", "ctl")
_RESULTS = ("y", "out", "result", "z")


class PpaOptions(GeneratorOptions):
    """With no options, every family is as likely as the next."""

    levels: tuple[int, ...] = ()
    """1 shares operators, 2 rewrites arithmetic, 3 and 4 move logic or change the state."""
    families: tuple[str, ...] = ()
    """Only these families."""
    min_gain: float | None = Field(default=None, gt=0, le=0.1)
    """Fail a right design that gains less than this share. Every solution gains over 0.1."""

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.levels and self.families:
            raise ValueError("give `levels` or `families`, not both")
        self.require_known("level", self.levels, sorted({f.level for f in FAMILIES.values()}))
        self.require_known("family", self.families, FAMILIES)
        return self


class PpaGenerator(Generator[PpaOptions]):
    """Designs to make smaller or faster, in four levels, each with a better version."""

    options_type = PpaOptions

    def draft(self, rng: Random, options: PpaOptions) -> Draft:
        levels = options.levels
        names = [name for name, each in FAMILIES.items() if not levels or each.level in levels]
        name = rng.choice(options.families or names)
        family = FAMILIES[name]
        template = (Path(__file__).parent / "templates" / f"{name}.v").read_text()
        function = Template(template).safe_substitute(_numbers(rng, rng.choice(family.widths)))
        top = rng.choice(_TOPS)
        signals = dict(zip("abcd", rng.choice(_OPERANDS).split(), strict=True))
        text = Template(function).substitute(
            signals, top=top, s=rng.choice(_SELECTS), y=rng.choice(_RESULTS)
        )
        header, *bodies = re.split(r"// \w+\n", text)
        reference, better = (f"{header}{body}endmodule\n" for body in bodies)
        return Draft(
            key=function,
            family=name,
            prompt=ppa_prompt(top, reference, family.objective),
            task=PpaTask(
                top=top, reference=reference, objective=family.objective, min_gain=options.min_gain
            ),
            solution=as_response(better),
            tags={"level": family.level, "kind": "optimise", "objective": family.objective},
        )


def _numbers(rng: Random, width: int) -> dict[str, object]:
    """All that a template may ask for, apart from names."""
    limit = rng.randint(4, 30)
    ones_bits = rng.randint(4, 5)
    return {
        "width": width,
        "msb": width - 1,
        "index_msb": (width - 1).bit_length() - 1,
        "product_msb": rng.randint(width + 1, 2 * width) - 1,
        "tap": rng.randrange(1, width),
        "constant": rng.randrange(1, 2**width, 2),
        "limit": limit,
        "limit_msb": limit.bit_length() - 1,
        "ones": 2**ones_bits - 1,
        "ones_bits": ones_bits,
        "plus": rng.choice("+-"),
        "any": rng.choice("+-^&|"),
        "shift": rng.choice(("<<", ">>")),
        "equal": rng.choice(("==", "!=")),
        "ordering": rng.choice("<>"),
    }
