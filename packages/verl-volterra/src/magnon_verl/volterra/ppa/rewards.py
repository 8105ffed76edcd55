"""The reward `volterra.ppa`."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from magnon_verl.core import Bounds, Budget, Verdict, WrongAnswer
from magnon_verl.volterra.ppa.task import BASE, SHORT_OF_GAIN, WORST_PASS, PpaSettings, PpaTask
from magnon_verl.volterra.rtl_reward import RtlReward, whole_design, with_lazy_fillings
from magnon_verl.volterra.tools import ICARUS, YOSYS

if TYPE_CHECKING:
    from magnon_verl.volterra.ppa.judge import Judge
    from magnon_verl.volterra.ppa.library import Library


class PpaReward(RtlReward[PpaTask, "Judge"]):
    """Pass when a design is proved to match the reference; less area or delay scores more."""

    task_type = PpaTask
    settings_type = PpaSettings
    settings: PpaSettings
    operator_settings = ("liberty",)
    default_budget = Budget(cpu_s=60)
    tools = (ICARUS, YOSYS)

    @cached_property
    def _library(self) -> "Library":
        from magnon_verl.volterra.ppa import library

        if self.settings.liberty is None:
            return library.generic()
        return library.read_liberty(Path(self.settings.liberty), self.settings.dont_use)

    def prepare(self, task: PpaTask) -> "Judge":
        from magnon_verl.volterra.ppa.judge import Judge

        return Judge(task, self._library, self.budget)

    def score(self, prepared: "Judge", response: str) -> Verdict:
        return prepared.judge(whole_design(prepared.task, response))

    def bounds(self, task: PpaTask) -> Bounds:
        return Bounds(SHORT_OF_GAIN, BASE) if task.min_gain else Bounds(0.0, WORST_PASS)

    def cacheable(self, task: PpaTask) -> bool:
        # The cache knows the file's name, but not what it holds.
        return self.settings.liberty is None

    def trivial_answers(self, prepared: "Judge", solution: str | None) -> Iterable[WrongAnswer]:
        from magnon_verl.volterra.verilog.mutate import constants

        return with_lazy_fillings(prepared.task, constants(prepared.checker.reference))

    def mutants(self, prepared: "Judge", solution: str, rng: Random) -> Iterable[WrongAnswer]:
        return prepared.checker.mutants(whole_design(prepared.task, solution), rng)
