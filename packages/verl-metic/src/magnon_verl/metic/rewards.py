"""The reward `metic.asm`."""

from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from magnon_verl.core import Bounds, Budget, Reward, Settings, Verdict, WrongAnswer
from magnon_verl.metic.task import AsmTask
from magnon_verl.metic.toolchain import COMPILER

if TYPE_CHECKING:
    from magnon_verl.metic.verifier import Verifier


class AsmSettings(Settings):
    bonus: float = Field(default=0, ge=0, lt=1)
    """A pass scores `1 - bonus`, plus `bonus` times the share of gcc's cost that it saves."""
    cost: Literal["bytes", "cycles"] = "bytes"
    """What the bonus measures."""
    certificates: Path | None = None
    """A folder that keeps a signed certificate for each distinct pass."""
    key: Path | None = None
    """The private key that signs them. By default, the user's own."""


class AsmReward(Reward[AsmTask, "Verifier"]):
    """Pass x86-64 assembly that is proved to do what a C function does, for every input."""

    task_type = AsmTask
    settings_type = AsmSettings
    operator_settings = ("certificates", "key")
    default_budget = Budget(cpu_s=10, memory_mb=2048)
    tools = (COMPILER,)
    settings: AsmSettings

    def prepare(self, task: AsmTask) -> "Verifier":
        from magnon_verl.metic.verifier import Verifier

        return Verifier(task, self.settings)

    def score(self, prepared: "Verifier", response: str) -> Verdict:
        return prepared.judge(response, self.budget.cpu_s)

    def bounds(self, task: AsmTask) -> Bounds:
        return Bounds(worst_pass=1 - self.settings.bonus)

    def cacheable(self, task: AsmTask) -> bool:
        # A verdict from the cache would leave no certificate behind.
        return self.settings.certificates is None

    def trivial_answers(self, prepared: "Verifier", solution: str | None) -> Iterable[WrongAnswer]:
        from magnon_verl.metic.mutations import trivial_answers

        return trivial_answers(prepared.reference)

    def mutants(self, prepared: "Verifier", solution: str, rng: Random) -> Iterable[WrongAnswer]:
        from magnon_verl.metic.mutations import wrong_mutants

        return wrong_mutants(prepared.reference, solution, rng)
