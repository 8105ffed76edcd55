"""The environments `envs.tools` and `envs.math`."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from magnon_verl.core import Budget, Function, Task, ToolEnv
from magnon_verl.envs.calculator import calculator
from magnon_verl.envs.python.tool import PythonSettings, run_script
from magnon_verl.envs.search.settings import SearchSettings

ToolName = Literal["calculator", "python", "search", "check"]


class ToolboxTask(Task):
    """Any reward's task. `documents` are for the search tool."""

    documents: tuple[str, ...] = ()
    """What the search tool looks in, in place of the corpus or the server."""


class ToolboxSettings(PythonSettings, SearchSettings):
    """Which tools the model gets. `check` gives the feedback of the task's reward on a draft."""

    tools: tuple[ToolName, ...] = Field(default=("calculator", "python"), min_length=1)
    """Any of `calculator`, `python`, `search` and `check`."""


class ToolboxEnv(ToolEnv[ToolboxTask]):
    """Built-in tools for any task: calculator, Python, search, and the task's reward."""

    task_type = ToolboxTask
    settings_type = ToolboxSettings
    settings: ToolboxSettings
    operator_settings = ("corpus", "retriever_url", "libraries")
    default_budget = Budget(cpu_s=30)
    snapshots = True

    @classmethod
    def prepare(cls, task: ToolboxTask, settings: ToolboxSettings) -> object:
        if "search" not in settings.tools:
            return None
        from magnon_verl.envs.search.retrieval import retriever_for

        return retriever_for(task.documents, settings)

    def functions(self) -> Sequence[Function]:
        known: dict[str, Function] = {"calculator": calculator, "check": self.reward_tool()}
        known |= {"python": self.python, "search": self.search}
        return [known[name] for name in dict.fromkeys(self.settings.tools)]

    def python(self, code: str) -> str:
        """Run a Python script and get what it prints. Each script starts afresh."""
        return run_script(code, self.settings)

    def search(self, query: str) -> str:
        """Find passages by keywords."""
        from magnon_verl.envs.search.retrieval import lookup

        return lookup(self.prepared, query, self.settings.top_k)


class MathEnv(ToolboxEnv):
    """A maths problem, with a calculator and Python."""

    default_reward = "envs.math"
