"""`magnon-verl moirae`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from magnon_verl.core import InputError, explain
from magnon_verl.core.files import read_tasks, read_text
from magnon_verl.moirae.contract import Run, WorkflowTask
from magnon_verl.moirae.workflow import Rejected, Workflow

app = typer.Typer(no_args_is_help=True)


@app.callback()
def main() -> None:
    """List workflow steps, and trace a workflow's runs."""


@app.command()
def steps() -> None:
    """List the installed steps, as prompts show them."""
    from magnon_verl.moirae.generate import signature
    from magnon_verl.moirae.steps import installed_steps

    for step in installed_steps().values():
        print(signature(step.spec))


@app.command()
def schema() -> None:
    """Print the JSON Schemas of workflows, tasks, and an HTTP executor's bodies."""
    from magnon_verl.moirae.remote import CatalogueReply, RunRequest

    models = (Workflow, WorkflowTask, CatalogueReply, RunRequest, Run)
    print(json.dumps({model.__name__: model.model_json_schema() for model in models}, indent=2))


@app.command()
def trace(
    tasks: Annotated[Path, typer.Argument(help="A task file.")],
    workflow: Annotated[
        Path | None, typer.Argument(help="A workflow file; by default, the task's solution.")
    ] = None,
    id: Annotated[str | None, typer.Option(help="The task; by default, the first.")] = None,
) -> None:
    """Run a workflow in each of a task's cases, and print every step's outcome as a JSON line."""
    from magnon_verl.moirae.rewards import WorkflowReward

    row = next((row for _, row in read_tasks(tasks) if id in (None, row.id)), None)
    if row is None:
        raise InputError(f"{tasks} has no task{f' {id!r}' if id else ''}.")
    response = read_text(workflow) if workflow else row.solution
    if not isinstance(response, str):
        raise InputError(f"{row.id} has no single-turn solution; name a workflow file.")
    reward = WorkflowReward()
    try:
        task = WorkflowTask.model_validate(row.task)
        runs = reward.runs(reward.prepare(task), response)
    except ValidationError as error:
        raise InputError(f"{tasks}: {row.id} is not a workflow task: {explain(error)}") from None
    except Rejected as error:
        raise InputError(f"{workflow or row.id}: {error}") from None
    for case, run in zip(task.cases, runs, strict=True):
        for outcome in run.outcomes:
            print(json.dumps({"case": case.name, **outcome.model_dump(mode="json")}))
