"""The rewards `envs.math`, `envs.code` and `envs.search`."""

from collections.abc import Iterable
from decimal import Decimal
from random import Random
from typing import TYPE_CHECKING

from pydantic import field_validator

from magnon_verl.core import Reward, Settings, Task, Verdict, WrongAnswer
from magnon_verl.envs.coding.task import CodeTask
from magnon_verl.envs.python import LIBRARIES
from magnon_verl.envs.search.task import SearchTask, exact_match

if TYPE_CHECKING:
    from magnon_verl.envs.maths.notation import Written
    from magnon_verl.envs.python.interpreter import Caps, Interpreter


class MathTask(Task):
    """The right answer: a number, LaTeX or a few words."""

    answer: str
    """A number, LaTeX or a few words."""

    @field_validator("answer", mode="before")
    @classmethod
    def _as_text(cls, answer: object) -> object:
        return format(Decimal(str(answer)), "f") if type(answer) in (int, float) else answer


class MathReward(Reward[MathTask, "Written"]):
    """The final answer is mathematically equal to the task's."""

    task_type = MathTask
    version = "2"
    data_sources = (
        *("openai/gsm8k", "gsm8k", "lighteval/MATH", "DigitalLearningGmbH/MATH-lighteval"),
        *("HuggingFaceH4/MATH-500", "math", "math_dapo", "math_dapo_reasoning"),
        *("aime", "aime24", "aime25", "aime2024", "aime2025", "numina_aops_forum"),
        *("numina_synthetic_math", "numina_amc_aime", "numina_synthetic_amc", "numina_cn_k12"),
        "numina_olympiads",
    )

    def prepare(self, task: MathTask) -> "Written":
        from magnon_verl.envs.maths.grading import read_gold

        return read_gold(task.answer)

    def score(self, prepared: "Written", response: str) -> Verdict:
        from magnon_verl.envs.maths.grading import grade

        return grade(prepared, response)

    def trivial_answers(self, prepared: "Written", solution: str | None) -> Iterable[WrongAnswer]:
        guesses = ", ".join(str(number) for number in range(100))
        return [WrongAnswer(f"\\boxed{{{guesses}}}", "every number up to 99")]

    def mutants(self, prepared: "Written", solution: str, rng: Random) -> Iterable[WrongAnswer]:
        for change in ("+ 1", "- 1", "+ 0.001"):
            yield WrongAnswer(f"\\boxed{{{prepared.formula} {change}}}", f"the answer {change}")


class CodeSettings(Settings):
    """What an answer can import besides the standard library."""

    libraries: tuple[str, ...] = LIBRARIES
    """The installed packages that an answer can import."""


class CodeReward(Reward[CodeTask, CodeTask]):
    """A Python function or program passes every test. Results are compared outside its process."""

    task_type = CodeTask
    version = "2"
    settings_type = CodeSettings
    settings: CodeSettings
    operator_settings = ("libraries",)

    def prepare(self, task: CodeTask) -> CodeTask:
        from magnon_verl.envs.coding import programs, testing

        check_task = testing.check_task if task.entry_point else programs.check_task
        check_task(task, *self._sandbox())
        return task

    def score(self, prepared: CodeTask, response: str) -> Verdict:
        from magnon_verl.envs.coding import programs, testing

        judge = testing.judge if prepared.entry_point else programs.judge
        return judge(prepared, response, *self._sandbox())

    def trivial_answers(self, prepared: CodeTask, solution: str | None) -> Iterable[WrongAnswer]:
        from magnon_verl.envs.coding.mutate import constant_functions, constant_programs

        name = prepared.entry_point
        return constant_functions(name) if name else constant_programs(prepared)

    def mutants(self, prepared: CodeTask, solution: str, rng: Random) -> Iterable[WrongAnswer]:
        from magnon_verl.envs.coding.mutate import mutants
        from magnon_verl.envs.coding.source import program_of, source_of

        read = source_of if prepared.entry_point else program_of
        return mutants(read(solution, prepared), prepared.entry_point, rng)

    def _sandbox(self) -> tuple["Interpreter", "Caps"]:
        from magnon_verl.envs.python.interpreter import Caps, shared_interpreter

        # Just inside the budget, so that an endless loop costs a fork and not the warm worker.
        budget = self.budget
        caps = Caps(0.9 * budget.cpu_s, budget.memory_mb * 3 // 4, 0.9 * budget.wall_s)
        return shared_interpreter(self.settings.libraries), caps


class SearchReward(Reward[SearchTask, SearchTask]):
    """The text in `<answer>` is one of the task's, but for case, punctuation and articles."""

    task_type = SearchTask
    version = "3"
    inline = True
    data_sources = tuple(
        f"searchR1_{name}"
        for name in (
            *("nq", "triviaqa", "popqa", "hotpotqa", "2wikimultihopqa", "musique", "bamboogle"),
        )
    )

    def score(self, prepared: SearchTask, response: str) -> Verdict:
        return exact_match(prepared, response)

    def mutants(self, prepared: SearchTask, solution: str, rng: Random) -> Iterable[WrongAnswer]:
        hedged = f"<answer>{prepared.answer[0]} or something else</answer>"
        return [WrongAnswer(hedged, "the answer among others")]
