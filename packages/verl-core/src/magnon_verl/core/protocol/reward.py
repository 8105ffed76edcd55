"""The interface of a reward."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, ClassVar, Generic, Protocol, TypeVar, cast

from pydantic import BaseModel, ConfigDict

from magnon_verl.core.protocol.rows import Task
from magnon_verl.core.protocol.verdict import Verdict

TaskT = TypeVar("TaskT", bound=Task)
PreparedT = TypeVar("PreparedT")


class Settings(BaseModel):
    """Options that a user sets by name. A misspelt key is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


@dataclass(frozen=True)
class Budget:
    """What one answer may use, summed over the worker and every process under it."""

    cpu_s: float = 10.0
    memory_mb: int = 2048

    @property
    def wall_s(self) -> float:
        """The backstop for an answer that waits instead of computing."""
        return 20 + 8 * self.cpu_s


@dataclass(frozen=True)
class Bounds:
    """The most that a fail and the least that a pass can score. Weights are checked by them."""

    best_fail: float = 0.0
    worst_pass: float = 1.0


@dataclass(frozen=True)
class WrongAnswer:
    """A whole response that a sound task does not pass, and a few words on what is wrong."""

    response: str
    description: str


class NativeTool(Protocol):
    """A program from outside Python; `machinery.toolchain.Tool` is the implementation."""

    @property
    def name(self) -> str: ...
    def version(self) -> str: ...
    def installed(self) -> bool: ...
    def prefix(self) -> Path: ...


class Reward(ABC, Generic[TaskT, PreparedT]):
    """Judges answers to one kind of task.

    An instance lives in a worker process, is called from that process's main thread, one answer
    at a time, and may keep warm state between calls. Core kills the worker, with all that it
    started, when an answer exceeds the budget. Core also builds an instance in the calling
    process, for `bounds`, so `__init__` must be cheap and start nothing.
    """

    task_type: ClassVar[type[Task]] = Task
    settings_type: ClassVar[type[Settings]] = Settings
    version: ClassVar[str] = "1"
    default_budget: ClassVar[Budget] = Budget()
    tools: ClassVar[tuple[NativeTool, ...]] = ()
    deterministic: ClassVar[bool] = True
    """False keeps verdicts out of the cache, and scores identical answers separately."""
    secondary: ClassVar[bool] = False
    """True for a check of form, such as design rules: it may not outweigh a check of function."""
    data_sources: ClassVar[tuple[str, ...]] = ()
    """Values of `data_source` in other people's VeRL files that this reward can score."""
    operator_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that name a file, a server or code. A router takes them only from its operator."""
    inline: ClassVar[bool] = False
    """True skips the workers, the budget and the cache: only for linear-time text checks."""

    def __init__(self, settings: Settings | None = None, budget: Budget | None = None) -> None:
        self.settings = settings or self.settings_type()
        self.budget = budget or self.default_budget

    def prepare(self, task: TaskT) -> PreparedT:
        """Check the task apart from any answer, and do the work that all its answers share.

        Raise `TaskError` if it is broken. The result is kept for later answers to the same task,
        outside their budget; its `close()`, if it has one, is called when it is dropped.
        """
        return cast(PreparedT, task)

    @abstractmethod
    def score(self, prepared: PreparedT, response: str) -> Verdict:
        """Judge one answer. Any exception but `InfrastructureError` counts against the answer."""

    def bounds(self, task: TaskT) -> Bounds:
        """Override this if a fail can earn partial credit, or a pass can score below 1."""
        return Bounds()

    def cacheable(self, task: TaskT) -> bool:
        """False for a task whose verdicts depend on more than its text, such as a user's folder."""
        return self.deterministic

    def trivial_answers(self, prepared: PreparedT, solution: str | None) -> Iterable[WrongAnswer]:
        """For `audit`: well-formed answers that do no work, such as constant outputs."""
        return ()

    def mutants(self, prepared: PreparedT, solution: str, rng: Random) -> Iterable[WrongAnswer]:
        """For `audit`: small changes to the solution, lazily, in random order.

        Leave out any that is known to be as correct as the solution. The audit takes the first few.
        """
        return ()

    @classmethod
    def required_names(cls, task: TaskT) -> Iterable[str]:
        """For `audit`: names that no answer can pass without, so that the prompt must give them."""
        return ()

    @classmethod
    def code_features(cls, task: TaskT, solution: str | None) -> Iterable[frozenset[int]]:
        """For `audit --against`: a set of hashes for each piece of code that the task is about.

        Choose features that names, comments and layout do not change. Two tasks overlap when a
        piece of each has mostly the same features.
        """
        return ()

    def close(self) -> None:
        """Release warm state. Processes and scratch folders are cleaned up even without it."""


AnyReward = Reward[Any, Any]


def reward(
    task_type: type[TaskT], *, version: str = "1", deterministic: bool = True
) -> Callable[[Callable[[TaskT, str], Verdict]], type[Reward[TaskT, TaskT]]]:
    """Turn a function of a task and a response into a reward class."""

    def decorate(function: Callable[[TaskT, str], Verdict]) -> type[Reward[TaskT, TaskT]]:
        members = {
            "task_type": task_type,
            "version": version,
            "deterministic": deterministic,
            "score": staticmethod(function),
            "__doc__": function.__doc__,
            "__module__": function.__module__,
        }
        return type(function.__name__, (Reward,), members)

    return decorate
