"""The reward `volterra.verify`."""

from collections.abc import Iterable, Iterator
from random import Random
from typing import TYPE_CHECKING

from magnon_verl.core import Bounds, Budget, Verdict, WrongAnswer
from magnon_verl.volterra.rtl_reward import RtlReward
from magnon_verl.volterra.tools import ICARUS, YOSYS
from magnon_verl.volterra.verify.task import TESTBENCH, VerifyTask

if TYPE_CHECKING:
    from magnon_verl.volterra.verify.judge import Judge


class VerifyReward(RtlReward[VerifyTask, "Judge"]):
    """Pass when a testbench accepts correct designs, and catches enough of the faulty ones."""

    task_type = VerifyTask
    default_budget = Budget(cpu_s=30)
    tools = (ICARUS, YOSYS)

    def prepare(self, task: VerifyTask) -> "Judge":
        from magnon_verl.volterra.verify.judge import Judge

        return Judge(task, self.budget.cpu_s)

    def score(self, prepared: "Judge", response: str) -> Verdict:
        return prepared.judge(response)

    def bounds(self, task: VerifyTask) -> Bounds:
        return Bounds(best_fail=task.pass_share, worst_pass=task.pass_share)

    def trivial_answers(self, prepared: "Judge", solution: str | None) -> Iterable[WrongAnswer]:
        from magnon_verl.volterra.verify import wrong

        return wrong.trivial_answers(prepared)

    def mutants(self, prepared: "Judge", solution: str, rng: Random) -> Iterable[WrongAnswer]:
        from magnon_verl.volterra.verify import wrong

        return wrong.mutants(prepared, solution, rng)

    @classmethod
    def required_names(cls, task: VerifyTask) -> Iterator[str]:
        yield TESTBENCH
        yield from super().required_names(task)

    @classmethod
    def code_features(cls, task: VerifyTask, solution: str | None) -> Iterator[frozenset[int]]:
        # Testbenches for different designs are much alike, so only the design counts.
        return super().code_features(task, None)
