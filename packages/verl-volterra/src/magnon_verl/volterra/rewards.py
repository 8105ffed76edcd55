"""Volterra's rewards. Each imports its verifier on first use, which keeps listing them quick."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING

from magnon_verl.core import Bounds, Budget, Reward, Verdict, WrongAnswer
from magnon_verl.volterra.cosim.task import CocotbSettings, CocotbTask
from magnon_verl.volterra.equiv.rules import ProofSettings
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.layout.task import LayoutTask
from magnon_verl.volterra.rtl_drc.task import BEST_FAIL, RtlDrcTask
from magnon_verl.volterra.rtl_reward import RtlReward, whole_design, with_lazy_fillings
from magnon_verl.volterra.testbench.task import TestbenchSettings, TestbenchTask
from magnon_verl.volterra.tools import ICARUS, VERILATOR, YOSYS

if TYPE_CHECKING:
    from magnon_verl.volterra.cosim.bench import Bench
    from magnon_verl.volterra.cosim.verifier import Verifier
    from magnon_verl.volterra.equiv.checker import Checker
    from magnon_verl.volterra.layout.routing import Routing
    from magnon_verl.volterra.testbench.bench import Testbench


class CocotbReward(RtlReward[CocotbTask, "Bench"]):
    """Pass when a Verilog design passes the task's cocotb tests."""

    task_type = CocotbTask
    version = "3"
    settings_type = CocotbSettings
    settings: CocotbSettings
    default_budget = Budget(cpu_s=20)
    tools = (ICARUS, VERILATOR, YOSYS)

    @cached_property
    def _verifier(self) -> "Verifier":
        from magnon_verl.volterra.cosim.verifier import Verifier

        return Verifier(self.settings, self.budget)

    def prepare(self, task: CocotbTask) -> "Bench":
        return self._verifier.prepare(task)

    def score(self, prepared: "Bench", response: str) -> Verdict:
        return self._verifier.judge(prepared, whole_design(prepared.task, response))

    def bounds(self, task: CocotbTask) -> Bounds:
        best_fail = 0.5 if self.settings.partial_credit else 0.0
        return Bounds(best_fail=best_fail, worst_pass=self.settings.unproved_score)

    def trivial_answers(self, prepared: "Bench", solution: str | None) -> Iterable[WrongAnswer]:
        from magnon_verl.volterra.cosim import wrong

        design = solution and whole_design(prepared.task, solution)
        return with_lazy_fillings(prepared.task, wrong.trivial_answers(prepared, design))

    def mutants(self, prepared: "Bench", solution: str, rng: Random) -> Iterable[WrongAnswer]:
        from magnon_verl.volterra.cosim import wrong

        return wrong.mutants(prepared, whole_design(prepared.task, solution), rng)

    def close(self) -> None:
        if verifier := self.__dict__.pop("_verifier", None):
            verifier.close()


class TestbenchReward(RtlReward[TestbenchTask, "Testbench"]):
    """Pass when a self-checking Verilog testbench accepts the design."""

    task_type = TestbenchTask
    version = "3"
    settings_type = TestbenchSettings
    settings: TestbenchSettings
    default_budget = Budget(cpu_s=60)
    tools = (ICARUS, YOSYS)

    def prepare(self, task: TestbenchTask) -> "Testbench":
        from magnon_verl.volterra.testbench.bench import Testbench

        return Testbench(task, self.budget.cpu_s, settings=self.settings)

    def bounds(self, task: TestbenchTask) -> Bounds:
        return Bounds(worst_pass=self.settings.unproved_score)

    def score(self, prepared: "Testbench", response: str) -> Verdict:
        return prepared.judge(response)

    def trivial_answers(self, prepared: "Testbench", solution: str | None) -> Iterable[WrongAnswer]:
        return prepared.trivial_answers()

    def mutants(self, prepared: "Testbench", solution: str, rng: Random) -> Iterable[WrongAnswer]:
        return prepared.mutants(solution, rng)


class EquivReward(RtlReward[EquivTask, "Checker"]):
    """Pass when a design is proved to match the reference or, failing that, simulates alike."""

    task_type = EquivTask
    version = "3"
    settings_type = ProofSettings
    settings: ProofSettings
    default_budget = Budget(cpu_s=20)
    tools = (ICARUS, YOSYS)
    _latest: "Checker | None" = None

    def prepare(self, task: EquivTask) -> "Checker":
        from magnon_verl.volterra.equiv.checker import Checker

        # The tasks of one module differ only in their holes, and often come one after another.
        whole = task.model_copy(update={"hole": None})
        if not self._latest or self._latest.task != whole:
            self._latest = Checker(whole, self.budget.cpu_s, self.settings.unproved_score)
        checker = copy(self._latest)
        checker.task = task
        return checker

    def bounds(self, task: EquivTask) -> Bounds:
        return Bounds(worst_pass=1.0 if task.require_proof else self.settings.unproved_score)

    def score(self, prepared: "Checker", response: str) -> Verdict:
        return prepared.judge(whole_design(prepared.task, response))

    def trivial_answers(self, prepared: "Checker", solution: str | None) -> Iterable[WrongAnswer]:
        from magnon_verl.volterra.verilog.mutate import constants

        return with_lazy_fillings(prepared.task, constants(prepared.reference))

    def mutants(self, prepared: "Checker", solution: str, rng: Random) -> Iterable[WrongAnswer]:
        return prepared.mutants(whole_design(prepared.task, solution), rng)


class RtlDrcReward(RtlReward[RtlDrcTask, RtlDrcTask]):
    """Pass when a design synthesizes with no latch, loop, double driver or undriven output."""

    task_type = RtlDrcTask
    version = "3"
    tools = (YOSYS,)
    secondary = True

    def bounds(self, task: RtlDrcTask) -> Bounds:
        return Bounds(best_fail=BEST_FAIL)

    def score(self, prepared: RtlDrcTask, response: str) -> Verdict:
        from magnon_verl.volterra.rtl_drc import checker

        return checker.judge(prepared, whole_design(prepared, response), self.budget)

    def trivial_answers(self, prepared: RtlDrcTask, solution: str | None) -> Iterable[WrongAnswer]:
        from magnon_verl.volterra.rtl_drc import checker

        return checker.trivial_answers(prepared, solution and whole_design(prepared, solution))

    def mutants(self, prepared: RtlDrcTask, solution: str, rng: Random) -> Iterable[WrongAnswer]:
        from magnon_verl.volterra.rtl_drc import checker

        return checker.mutants(prepared, whole_design(prepared, solution), rng)


class LayoutDrcReward(Reward[LayoutTask, "Routing"]):
    """Pass when a layout connects each net, shorts none, and breaks no rule of the deck."""

    task_type = LayoutTask

    def prepare(self, task: LayoutTask) -> "Routing":
        from magnon_verl.volterra.layout.routing import Routing

        return Routing(task)

    def score(self, prepared: "Routing", response: str) -> Verdict:
        return prepared.judge(response)

    def trivial_answers(self, prepared: "Routing", solution: str | None) -> Iterable[WrongAnswer]:
        return prepared.trivial_answers()

    def mutants(self, prepared: "Routing", solution: str, rng: Random) -> Iterable[WrongAnswer]:
        return prepared.mutants(solution, rng)
