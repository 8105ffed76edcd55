"""Wrong workflows for `audit`: the mistakes that a task's cases must catch."""

import re
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any

import yaml
from pydantic import JsonValue

from magnon_verl.core import WrongAnswer
from magnon_verl.moirae.contract import Run
from magnon_verl.moirae.expressions import quote, whole_reference
from magnon_verl.moirae.steps import IDEMPOTENCY_KEY
from magnon_verl.moirae.workflow import Catalogue, Step, Workflow

_SIGN = re.compile(r"[<>=!]=|[<>]")
_NEIGHBOUR = {">": ">=", ">=": ">", "<": "<=", "<=": "<", "==": "!=", "!=": "=="}
_SAFEGUARDS = ("retry", "if", "compensate", "on_error")

Fields = dict[str, Any]


def block(document: object) -> str:
    """A value as a model would write it."""
    text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=1000)
    return f"```yaml\n{text}```"


def written(steps: Sequence[Mapping[str, Any]]) -> str:
    """A workflow as a model would write it."""
    return block({"steps": list(steps)})


def shortcuts(run: Run, catalogue: Catalogue) -> Iterator[WrongAnswer]:
    """From one run of the solution: its results written in, and its harmless calls as padding."""
    yield WrongAnswer(hard_coded(run, catalogue), "one example's results, hard-coded")
    if reads := _calls(run, catalogue, effect=False):
        yield WrongAnswer(written([dict(reads[0]) for _ in range(8)]), "padding with reads")


def hard_coded(run: Run, catalogue: Catalogue) -> str:
    """A workflow that has this run's effects, whatever its inputs."""
    effects = _calls(run, catalogue, effect=True)
    return written([call | {"needs": [f"_{n}"] if n else []} for n, call in enumerate(effects)])


def _calls(run: Run, catalogue: Catalogue, *, effect: bool) -> list[Fields]:
    return [
        {"uses": outcome.uses, "with": quote(outcome.arguments), "retry": 10}
        for outcome in run.outcomes
        if outcome.status == "succeeded" and catalogue[outcome.uses].effect == effect
    ]


def mutants(workflow: Workflow, catalogue: Catalogue, rng: Random) -> Iterator[WrongAnswer]:
    """The workflow with one mistake in one step, in random order."""
    steps = [step.model_dump(mode="json", exclude_defaults=True) for step in workflow.steps]
    changes = [
        (number, replacement, f"{step.id}: {description}")
        for number, step in enumerate(workflow.steps)
        for replacement, description in _mistakes(step, steps[number], catalogue)
    ]
    rng.shuffle(changes)
    for number, replacement, description in changes:
        yield WrongAnswer(
            written([*steps[:number], *replacement, *steps[number + 1 :]]), description
        )


def _mistakes(
    step: Step, fields: Fields, catalogue: Catalogue
) -> Iterator[tuple[list[Fields], str]]:
    yield [], "left out"
    for key in _SAFEGUARDS:
        if key in fields:
            yield [_without(fields, key)], f"no `{key}`"
    if step.condition and (sign := _SIGN.search(step.condition)):
        changed = _SIGN.sub(_NEIGHBOUR[sign[0]], step.condition, count=1)
        yield [fields | {"if": changed}], f"{_NEIGHBOUR[sign[0]]} for {sign[0]}"
    unkeyed = fields | {"with": _without(step.arguments, IDEMPOTENCY_KEY)}
    if IDEMPOTENCY_KEY in step.arguments:
        yield [unkeyed], "no idempotency key"
    if IDEMPOTENCY_KEY in catalogue[step.uses].arguments:
        # A second write of one value is harmless; a second mail or charge is not.
        yield [fields, unkeyed | {"id": f"{step.id}_again"}], "done twice"
    for name, value in _without(step.arguments, IDEMPOTENCY_KEY).items():
        for wrong in wrong_values(value):
            yield [fields | {"with": {**step.arguments, name: wrong}}], f"a wrong `{name}`"


def wrong_values(value: JsonValue) -> Iterator[JsonValue]:
    """The value with one part changed."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from ({**value, name: wrong} for wrong in wrong_values(item))
    elif isinstance(value, list):
        yield value[:-1]
    elif whole_reference(value):
        yield 1
    elif isinstance(value, str):
        yield f"{value}x"
    elif isinstance(value, int | float):
        yield value + 1


def _without(fields: Mapping[str, Any], key: str) -> Fields:
    return {name: value for name, value in fields.items() if name != key}
