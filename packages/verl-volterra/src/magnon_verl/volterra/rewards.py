"""Volterra's rewards. Each imports its verifier on first use, which keeps listing them quick."""

from collections.abc import Iterable
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING

from magnon_verl.core import Bounds, Budget, Reward, Verdict, WrongAnswer
from magnon_verl.volterra.cosim.task import CocotbSettings, CocotbTask
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.layout.task import LayoutTask
from magnon_verl.volterra.rtl_drc.task import RtlDrcTask
from magnon_verl.volterra.rtl_reward import RtlReward, whole_design, with_lazy_fillings
from magnon_verl.volterra.testbench.task import TestbenchTask
from magnon_verl.volterra.tools import ICARUS, VERILATOR, YOSYS

if TYPE_CHECKING:
    from magnon_verl.volterra.cosim.verifier import Bench, Verifier
    from magnon_verl.volterra.equiv.checker import Checker
    from magnon_verl.volterra.layout.routing import Routing
    from magnon_verl.volterra.testbench.bench import Testbench


class CocotbReward(RtlReward[CocotbTask, "Bench"]):
    """Pass when a Verilog design passes the task's cocotb tests."""

    task_type = CocotbTask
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
        return Bounds(best_fail=0.5 if self.settings.partial_credit else 0.0)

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
    default_budget = Budget(cpu_s=60)
    tools = (ICARUS, YOSYS)

    def prepare(self, task: TestbenchTask) -> "Testbench":
        from magnon_verl.volterra.testbench.bench import Testbench

        return Testbench(task, self.budget.cpu_s)

    def score(self, prepared: "Testbench", response: str) -> Verdict:
        return prepared.judge(response)

    def trivial_answers(self, prepared: "Testbench", solution: str | None) -> Iterable[WrongAnswer]:
        return prepared.trivial_answers()

    def mutants(self, prepared: "Testbench", solution: str, rng: Random) -> Iterable[WrongAnswer]:
        return prepared.mutants(solution, rng)


class EquivReward(RtlReward[EquivTask, "Checker"]):
    """Pass when a design is proved to match the reference or, failing that, simulates alike."""

    task_type = EquivTask
    default_budget = Budget(cpu_s=20)
    tools = (ICARUS, YOSYS)

    def prepare(self, task: EquivTask) -> "Checker":
        from magnon_verl.volterra.equiv.checker import Checker

        return Checker(task, self.budget.cpu_s)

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
    tools = (YOSYS,)
    secondary = True

    def score(self, prepared: RtlDrcTask, response: str) -> Verdict:
        from magnon_verl.volterra.rtl_drc import checker

        return checker.judge(prepared, response, self.budget)

    def trivial_answers(self, prepared: RtlDrcTask, solution: str | None) -> Iterable[WrongAnswer]:
        from magnon_verl.volterra.rtl_drc import checker

        return checker.trivial_answers(prepared, solution)

    def mutants(self, prepared: RtlDrcTask, solution: str, rng: Random) -> Iterable[WrongAnswer]:
        from magnon_verl.volterra.rtl_drc import checker

        return checker.mutants(prepared, solution, rng)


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
