"""The reward `envs.reasoning_gym`."""

import ast
import io
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import Field

from magnon_verl.core import InfrastructureError, Reward, Task, TaskError, Verdict, final_answer
from magnon_verl.envs.alternatives import offers_alternatives
from magnon_verl.envs.reasoning_gym import catalogue, guards

# Some scorers add up fractions.
_FULL_SCORE = 1 - 1e-9


class ReasoningGymTask(Task):
    """One entry of a reasoning-gym data set."""

    family: str = Field(description="The name of reasoning-gym's generator.")
    answer: str = Field(description="The generator's own answer.")
    metadata: str = Field(
        default="{}",
        description="What the generator's scorer reads of the entry. It is a Python literal, "
        "because some scorers tell tuples from lists.",
    )
    level: int | None = Field(
        default=None, ge=0, description="The level of the generator's curriculum, if one was set."
    )


@dataclass(frozen=True)
class Checker:
    """A task, with the reasoning-gym data set whose scorer judges it."""

    task: ReasoningGymTask
    dataset: Any

    @property
    def metadata(self) -> dict[str, Any]:
        """A new copy each time, since a scorer may change it."""
        return dict(ast.literal_eval(self.task.metadata))

    def accepts(self, answer: str) -> bool:
        """Whether an answer earns the full score. Partial credit is often for a substring."""
        task = self.task
        if not answer or (task.family in guards.FOOLED_BY_NAN and "nan" in answer.lower()):
            return False
        if task.family in guards.MATCHED_EXACTLY:
            others = self.metadata.get("valid_answers", ())
            return answer == task.answer.strip() or answer in others
        if task.family in guards.FORMULA_ANSWERS and not guards.is_formula(answer):
            return False
        if guards.is_overlooked(task.family, answer, task.answer):
            return False
        entry = {"answer": task.answer, "metadata": self.metadata}
        try:
            with redirect_stdout(io.StringIO()):
                return bool(self.dataset.score_answer(answer, entry) >= _FULL_SCORE)
        except Exception:  # some scorers raise on an answer of the wrong form
            return False

    def flaw(self) -> str | None:
        """What is wrong with the task, if anything."""
        task = self.task
        if not guards.is_literal(task.metadata, dict):
            return "Its metadata is not a Python literal of a dictionary."
        if field := guards.EVALUATED_FIELDS.get(task.family):
            text = str(task.answer if field == "answer" else self.metadata.get(field))
            listed = task.family == "number_sorting"
            if not (guards.is_literal(text, list) if listed else guards.is_formula(text)):
                return f"Its {field} is not of the form that {task.family} writes."
        if not self.accepts(task.answer.strip()):
            return "Its own answer does not pass."
        if self.accepts("I do not know"):
            return "It passes a text that is no answer."
        return None


_scoring_dataset = lru_cache(maxsize=256)(catalogue.dataset)


class ReasoningGymReward(Reward[ReasoningGymTask, Checker]):
    """The text in `<answer>` gets the full score from reasoning-gym's own scorer."""

    task_type = ReasoningGymTask
    version = "2"

    def prepare(self, task: ReasoningGymTask) -> Checker:
        if not catalogue.is_installed():
            raise InfrastructureError(catalogue.INSTALL_ADVICE, "missing_tool")
        if task.family not in catalogue.families():
            cause = catalogue.LEFT_OUT.get(task.family, "reasoning-gym has no such generator")
            raise TaskError(f"{task.family} cannot be scored: {cause}.")
        checker = Checker(task, _scoring_dataset(task.family, task.level))
        if flaw := checker.flaw():
            raise TaskError(flaw)
        return checker

    def score(self, prepared: Checker, response: str) -> Verdict:
        answer = final_answer(response).strip()
        if not answer or offers_alternatives(response):
            return Verdict.fail("no_answer", "Give one answer, inside <answer></answer>.")
        if prepared.accepts(answer):
            return Verdict.passed()
        return Verdict.fail("mismatch", "That is not the answer, in the form that was asked for.")
