"""The reward `lightcone.drill`."""

from collections.abc import Iterable
from random import Random

from pydantic import Field

from magnon_verl.core import Bounds, Budget, Reward, Settings, Verdict, WrongAnswer
from magnon_verl.lightcone.answers import Unreadable, block, read_submission
from magnon_verl.lightcone.grading import grade
from magnon_verl.lightcone.mutations import idle_answers, mistakes
from magnon_verl.lightcone.scenario import MAX_CALLS, DrillTask


class DrillSettings(Settings):
    """What a fail can earn."""

    partial_credit: float = Field(default=1, ge=0, le=1)
    """A fail scores this times the share of the drill that is complete."""


class DrillReward(Reward[DrillTask, DrillTask]):
    """Score the answers to a drill's requests: exact figures, citations and findings."""

    task_type = DrillTask
    version = "2"
    settings_type = DrillSettings
    default_budget = Budget(cpu_s=2, memory_mb=1024)
    settings: DrillSettings

    def score(self, prepared: DrillTask, response: str) -> Verdict:
        try:
            submission = read_submission(response, prepared.scenario.objectives)
        except Unreadable as error:
            return Verdict.fail(error.reason, str(error))
        if len(submission.calls) > (most := MAX_CALLS * len(prepared.scenario.requests)):
            return Verdict.fail("too_large", f"Make at most {most} calls.")
        return grade(prepared.scenario, submission, self.settings.partial_credit)

    def bounds(self, task: DrillTask) -> Bounds:
        return Bounds(best_fail=self.settings.partial_credit * (1 - 1e-9))

    def trivial_answers(self, prepared: DrillTask, solution: str | None) -> Iterable[WrongAnswer]:
        return (WrongAnswer(block(a), what) for a, what in idle_answers(prepared.scenario))

    def mutants(self, prepared: DrillTask, solution: str, rng: Random) -> Iterable[WrongAnswer]:
        found = list(mistakes(prepared.scenario, prepared.scenario.objectives))
        rng.shuffle(found)
        return (WrongAnswer(block(answers), what) for answers, what in found)
