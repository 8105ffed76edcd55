"""The reward `moirae.workflow`."""

import os
import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from random import Random

from pydantic import Field

from magnon_verl.core import (
    Bounds,
    Budget,
    InfrastructureError,
    Reward,
    Settings,
    TaskError,
    Verdict,
    WrongAnswer,
)
from magnon_verl.moirae import mutations
from magnon_verl.moirae.contract import Run, WorkflowTask
from magnon_verl.moirae.executor import Executor, LocalExecutor
from magnon_verl.moirae.expressions import StepFailure
from magnon_verl.moirae.grading import Rubric, best_share, grade, require_work
from magnon_verl.moirae.steps import built_in_steps
from magnon_verl.moirae.workflow import (
    Catalogue,
    Rejected,
    Workflow,
    check_workflow,
    parse_workflow,
)

TOKEN_VARIABLE = "MAGNON_VERL_MOIRAE_TOKEN"


class WorkflowSettings(Settings):
    """Where workflows run, and what a fail can earn."""

    executor: str | None = Field(default=None, pattern=r"^(https?://.+|[\w.]+:[\w.]+)$")
    """A URL, or `module:Class` for an `Executor`. By default the local one."""
    executor_timeout_s: float = Field(default=15, gt=0)
    """The seconds to wait for each HTTP request."""
    partial_credit: float = Field(default=1, ge=0, le=1)
    """A fail scores this times the share of postconditions met."""


@dataclass(frozen=True)
class Prepared:
    """A task, the steps that it offers and a rubric for each case."""

    task: WorkflowTask
    catalogue: Catalogue
    rubrics: tuple[Rubric, ...]


class WorkflowReward(Reward[WorkflowTask, Prepared]):
    """Run a workflow on hidden inputs, with faults, and check the world that it leaves."""

    task_type = WorkflowTask
    version = "2"
    settings_type = WorkflowSettings
    operator_settings = ("executor",)
    default_budget = Budget(cpu_s=5, memory_mb=1024)
    settings: WorkflowSettings

    @cached_property
    def executor(self) -> Executor:
        """The one that the settings name."""
        name = self.settings.executor
        if name is None:
            return LocalExecutor()
        if "://" in name:
            from magnon_verl.moirae.remote import HttpExecutor

            token = os.environ.get(TOKEN_VARIABLE)
            return HttpExecutor(name, token=token, timeout_s=self.settings.executor_timeout_s)
        try:
            executor = pkgutil.resolve_name(name)()
        except Exception as error:
            raise InfrastructureError(f"Cannot load the executor {name}: {error}") from error
        if not isinstance(executor, Executor):
            raise InfrastructureError(f"{name} is not a magnon_verl.moirae.Executor.")
        return executor

    def prepare(self, task: WorkflowTask) -> Prepared:
        available = self.executor.catalogue()
        if missing := [name for name in task.steps if name not in available]:
            raise TaskError(f"The executor has no step {', '.join(missing)}.")
        rubrics = []
        for case in task.cases:
            try:
                idle = self.executor.run(Workflow(steps=()), case.situation)
            except StepFailure as failure:
                raise TaskError(f"The world of {case.name!r} is broken: {failure.code}.") from None
            rubrics.append(Rubric.of(case, idle))
        require_work(rubrics)
        return Prepared(task, {name: available[name] for name in task.steps}, tuple(rubrics))

    def runs(self, prepared: Prepared, response: str) -> list[Run]:
        """The response's run in each case. Raises `Rejected`."""
        workflow = parse_workflow(response)
        check_workflow(workflow, prepared.catalogue, prepared.task.inputs)
        return [self.executor.run(workflow, case.situation) for case in prepared.task.cases]

    def score(self, prepared: Prepared, response: str) -> Verdict:
        try:
            runs = self.runs(prepared, response)
        except Rejected as error:
            return Verdict.fail(error.reason, str(error))
        return grade(prepared.rubrics, runs, self.settings.partial_credit)

    def bounds(self, task: WorkflowTask) -> Bounds:
        return Bounds(best_fail=self.settings.partial_credit * best_share(task.cases))

    def cacheable(self, task: WorkflowTask) -> bool:
        # A team's executor and steps can change with no version that the cache knows of.
        return self.settings.executor is None and set(task.steps) <= built_in_steps().keys()

    def trivial_answers(self, prepared: Prepared, solution: str | None) -> Iterable[WrongAnswer]:
        yield WrongAnswer(mutations.written([]), "an empty workflow")
        if solution is None:
            return
        try:
            workflow = parse_workflow(solution)
            check_workflow(workflow, prepared.catalogue, prepared.task.inputs)
            task = prepared.task
            shown = self.executor.run(workflow, task.example or task.cases[0].situation)
            hidden = self.executor.run(workflow, task.cases[-1].situation)
        except Rejected:
            return
        yield from mutations.shortcuts(shown, prepared.catalogue)
        if len(task.cases) > 1:
            guess = mutations.hard_coded(hidden, prepared.catalogue)
            yield WrongAnswer(guess, "a lucky guess at one case's results")

    def mutants(self, prepared: Prepared, solution: str, rng: Random) -> Iterable[WrongAnswer]:
        return mutations.mutants(parse_workflow(solution), prepared.catalogue, rng)
