"""The generator `moirae.workflow`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from random import Random
from typing import Annotated, Self

import yaml
from pydantic import Field, model_validator

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.moirae.composition.compose import compose
from magnon_verl.moirae.composition.shapes import LEVELS
from magnon_verl.moirae.contract import Case, StepSpec, WorkflowTask
from magnon_verl.moirae.environment import DONE, as_turn
from magnon_verl.moirae.executor import LocalExecutor
from magnon_verl.moirae.expressions import quote
from magnon_verl.moirae.families import FAMILIES
from magnon_verl.moirae.families.blueprint import Blueprint
from magnon_verl.moirae.mutations import written
from magnon_verl.moirae.steps import built_in_steps
from magnon_verl.moirae.workflow import Call, Workflow, parse_workflow

_SPARE_STEPS = 3


class WorkflowOptions(GeneratorOptions):
    """Which tasks to make."""

    levels: tuple[Annotated[int, Field(ge=1, le=5)], ...] = Field(default=LEVELS, min_length=1)
    """The levels of composed tasks to mix."""
    families: tuple[str, ...] = ()
    """Fixed kinds of task to make instead. Their test tasks differ only in names and numbers."""
    brief: bool = False
    """Leaves the instructions out of the prompt, for a model that was warm-started."""

    @model_validator(mode="after")
    def _families_exist(self) -> Self:
        self.require_known("family", self.families, FAMILIES)
        if self.families and self.levels != LEVELS:
            raise ValueError("give `levels` or `families`, not both")
        return self


class WorkflowGenerator(Generator[WorkflowOptions]):
    """Composed workflow tasks in five levels, from one step to a saga with compensation."""

    options_type = WorkflowOptions

    def draft(self, rng: Random, options: WorkflowOptions) -> Draft:
        if options.families:
            family = rng.choice(options.families)
            return _draft(family, FAMILIES[family](rng), options)
        level = rng.choice(options.levels)
        shape, blueprint = compose(rng, level)
        draft = _draft("composed", blueprint, options)
        return replace(draft, tags={"level": level, "origin": str(shape)})


def _draft(family: str, blueprint: Blueprint, options: WorkflowOptions) -> Draft:
    rng = Random(blueprint.request)
    solution = written(blueprint.solution)
    workflow = parse_workflow(solution)
    used = {call.uses for step in workflow.steps for call in (step, step.compensate) if call}
    spare = rng.sample(sorted(built_in_steps().keys() - used), _SPARE_STEPS)
    example, *hidden = blueprint.cases
    task = WorkflowTask(
        steps=tuple(sorted({*used, *spare})),
        inputs=dict.fromkeys(example.situation.inputs, "string"),
        cases=tuple(hidden),
        example=example.situation,
    )
    if options.multi_turn:
        return _stepwise(family, blueprint, task, workflow, rng, options)
    prompt = _template("workflow").format(
        request=blueprint.request, steps=_listing(task.steps), example=_shown(example)
    )
    return Draft(
        key=blueprint.request,
        family=family,
        prompt=blueprint.request if options.brief else prompt,
        task=task,
        solution=solution,
    )


def signature(spec: StepSpec) -> str:
    """A step as a prompt lists it."""
    arguments = ", ".join(
        f"{name}{'?' * (name in spec.optional)}: {kind}" for name, kind in spec.arguments.items()
    )
    outputs = ", ".join(f"{name}: {kind}" for name, kind in spec.outputs.items())
    returns = f" -> {outputs}" if outputs else ""
    return f"{spec.name}({arguments}){returns}. {spec.description} Takes {spec.seconds:g} s."


def _stepwise(
    family: str,
    blueprint: Blueprint,
    task: WorkflowTask,
    workflow: Workflow,
    rng: Random,
    options: WorkflowOptions,
) -> Draft:
    # Calls made one at a time cannot overlap, so no deadline applies.
    case = rng.choice([case for case in task.cases if case.permits])
    untimed = tuple(c for c in case.postconditions if c.within_s is None)
    case = case.model_copy(update={"postconditions": untimed})
    request = blueprint.request.partition(" Everything must be over")[0]
    retries = {step.id: step.retry for step in workflow.steps}
    turns = [
        as_turn(
            Call.model_validate({"uses": o.uses, "with": quote(o.arguments)})
            if o.compensation
            else Call.model_validate(
                {"uses": o.uses, "with": quote(o.arguments), "retry": retries[o.step]}
            )
        )
        for o in LocalExecutor().run(workflow, case.situation).outcomes
        if o.attempts
    ]
    inputs = json.dumps(case.situation.inputs)
    prompt = _template("stepwise").format(
        request=request, inputs=inputs, steps=_listing(task.steps)
    )
    return Draft(
        key=blueprint.request,
        family=family,
        prompt=f"{request} {inputs}" if options.brief else prompt,
        task=WorkflowTask(steps=task.steps, inputs=task.inputs, cases=(case,)),
        solution=[*turns, DONE],
    )


def _listing(names: Sequence[str]) -> str:
    return "\n".join(f"- {signature(built_in_steps()[name].spec)}" for name in names)


def _shown(example: Case) -> str:
    results = [
        {"file": c.file, "text": c.text} if c.file else {"table": c.table, "row": c.where}
        for c in example.postconditions
        if c.text is not None or (c.table and c.count)
    ]
    tables = example.situation.world.model_dump(mode="json")["tables"]
    seen = {name: rows for name, rows in tables.items() if not name.startswith("_")}
    world = {"tables": seen} if seen else {}
    shown = {"inputs": example.situation.inputs, **world, "afterwards": results}
    return yaml.safe_dump(shown, sort_keys=False, default_flow_style=None, width=1000)


@cache
def _template(name: str) -> str:
    return (files(__package__) / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()
