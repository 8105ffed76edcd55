"""Generates tasks for `volterra.equiv` from the RTL families."""

from dataclasses import replace
from random import Random

from magnon_verl.core import Draft
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.generate import RtlGenerator, RtlOptions


class EquivGenerator(RtlGenerator):
    """RTL design tasks in five levels, each with a reference design and no testbench."""

    def draft(self, rng: Random, options: RtlOptions) -> Draft:
        draft = super().draft(rng, options)
        # What a reset leaves in a FIFO's memory is never read, and only hinders the proof.
        fields = draft.task.model_dump() | {"survives_reset": draft.family != "fifo"}
        return replace(draft, task=EquivTask.model_validate(fields))
