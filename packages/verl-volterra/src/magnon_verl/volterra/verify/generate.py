"""Generates tasks for `volterra.verify` from the RTL families."""

import textwrap
from random import Random
from typing import Self

from pydantic import model_validator

from magnon_verl.core import Draft, Generator
from magnon_verl.volterra.generate import LEVELS, RtlOptions, draw
from magnon_verl.volterra.verify.model_bench import model_bench
from magnon_verl.volterra.verify.prompt import verify_prompt
from magnon_verl.volterra.verify.subject import Subject
from magnon_verl.volterra.verify.task import VerifyTask
from magnon_verl.volterra.verilog.hole import as_response


class VerifyOptions(RtlOptions):
    """The levels and families are those of the design tasks."""

    @model_validator(mode="after")
    def _has_no_prefill(self) -> Self:
        if self.prefill:
            raise ValueError("a testbench has no start to fill in; leave out `prefill`")
        return self


class VerifyGenerator(Generator[VerifyOptions]):
    """Specifications to write a testbench for, in five levels. The design itself stays hidden."""

    options_type = VerifyOptions

    def draft(self, rng: Random, options: VerifyOptions) -> Draft:
        problem = draw(rng, options)
        task = VerifyTask(top=problem.top, reference=problem.source)
        description = [
            "Its designer was given this specification:",
            textwrap.indent(problem.description, "> ", lambda line: True),
            f"Its interface is:\n\n{problem.header}",
        ]
        level = next(level for level, families in LEVELS.items() if problem.family in families)
        return Draft(
            key=problem.key,
            family=problem.family,
            prompt=verify_prompt(problem.top, description),
            task=task,
            solution=as_response(model_bench(Subject(task))),
            tags={"level": level, "kind": "verify"},
        )
