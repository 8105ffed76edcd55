"""The workflow language: reading an answer, and checking it against a catalogue."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Literal, TypeVar

from pydantic import Field, JsonValue, ValidationError, field_validator, model_validator

from magnon_verl.core import answer_text, explain, final_answer
from magnon_verl.core.files import DocumentError, load_document
from magnon_verl.moirae.conditions import parse_condition
from magnon_verl.moirae.contract import Model, StepSpec, Values, ValueType, has_type, may_fit
from magnon_verl.moirae.expressions import Path, masked, references, unmasked, whole_reference

MAX_STEPS = 64
_MAX_CHARS = 2**15
_MAX_VALUES = 4096
# Keys that models add from habit, and that change nothing.
_STEP_REMARKS = ("name", "description")
_WORKFLOW_REMARKS = ("version", "inputs")
_CALL = re.compile(r"""\buses["']?\s*+:""")
_STEPS = re.compile(r"""(?:^[ \t]*+|["'{])steps["']?\s*+:\s*+[-\[#]""", re.MULTILINE)

Catalogue = Mapping[str, StepSpec]
ModelT = TypeVar("ModelT", bound=Model)


class Rejected(Exception):
    """The answer is not a workflow that can run. `reason` is the verdict's."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Retry(Model):
    """Attempts in all. The wait between two attempts starts at `backoff_s` and doubles."""

    attempts: int = Field(default=1, ge=1, le=10)
    backoff_s: float = Field(default=0, ge=0, le=3600)


class Call(Model):
    """A step of the catalogue with its arguments."""

    uses: str
    arguments: Values = Field(default={}, alias="with")
    retry: Retry = Retry()

    @model_validator(mode="before")
    @classmethod
    def _null_is_left_out(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}

    @field_validator("retry", mode="before")
    @classmethod
    def _a_number_is_attempts(cls, retry: object) -> object:
        return {"attempts": retry} if isinstance(retry, int) else retry


class Step(Call):
    """A call, with when it runs and what undoes it."""

    id: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")
    needs: tuple[str, ...] = ()
    condition: str | None = Field(default=None, alias="if", max_length=1000)
    for_each: JsonValue = None
    on_error: Literal["abort", "continue"] = "abort"
    compensate: Call | None = None

    @field_validator("needs", mode="before")
    @classmethod
    def _one_or_many(cls, needs: object) -> object:
        names = [needs] if isinstance(needs, str) else needs
        if not isinstance(names, list):
            return names
        return [name.removeprefix("$") if isinstance(name, str) else name for name in names]

    @field_validator("condition", mode="before")
    @classmethod
    def _a_flag_is_a_condition(cls, condition: object) -> object:
        return str(condition) if isinstance(condition, bool) else condition

    @field_validator("condition")
    @classmethod
    def _parses(cls, condition: str | None) -> str | None:
        if condition is not None:
            parse_condition(condition)
        return condition

    def reads(self) -> Iterator[Path]:
        """The references that are looked up before the step runs."""
        yield from references([self.arguments, self.for_each])
        if self.condition:
            yield from references(list(parse_condition(self.condition).operands()))

    def undo_reads(self) -> Iterator[Path]:
        """The references of its compensation, which may name the step itself."""
        return references(self.compensate.arguments if self.compensate else None)

    @cached_property
    def dependencies(self) -> frozenset[str]:
        """The steps that it waits for: those that it needs, and those that it refers to."""
        read = {path[0] for path in self.reads()}
        read |= {path[0] for path in self.undo_reads()} - {self.id}
        return frozenset(self.needs) | read - {"inputs", "item"}


class Workflow(Model):
    """Steps in any order: their dependencies alone decide when they run."""

    name: str = ""
    description: str = ""
    steps: tuple[Step, ...] = Field(max_length=MAX_STEPS)


def read_answer(response: str) -> JsonValue:
    """The YAML or JSON value in a response. Raises `Rejected`."""
    # Beside a workflow that has `steps:`, a bare list or call only shows a part of it.
    headed = _STEPS.search(answer_text(response))
    fits = _is_workflow if headed else _CALL.search
    text = final_answer(response, ("yaml", "yml", "json"), fits)
    if not text.strip():
        raise Rejected("no_answer", "Answer in a ```yaml block.")
    try:
        return unmasked(
            load_document(masked(text), max_chars=_MAX_CHARS, max_nodes=_MAX_VALUES, max_depth=12)
        )
    except DocumentError as error:
        raise Rejected(error.reason, str(error)) from None


def _is_workflow(text: str) -> bool:
    return bool(_STEPS.search(text) and _CALL.search(text))


def validated(kind: type[ModelT], document: JsonValue) -> ModelT:
    """The document as a model of the language. Raises `Rejected`."""
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        raise Rejected("invalid_workflow", explain(error)) from None


def parse_workflow(response: str) -> Workflow:
    """The workflow in a response. A bare list is its steps, and ids may be left out."""
    document = read_answer(response)
    if isinstance(document, dict) and document.keys() == {"workflow"}:
        document = document["workflow"]
    if isinstance(document, list):
        document = {"steps": document}
    if not isinstance(document, dict):
        raise Rejected("no_answer", "Give a workflow, `steps:` and a list, in a ```yaml block.")
    if isinstance(steps := document.get("steps"), list):
        if len(steps) > MAX_STEPS:
            raise Rejected("too_large", f"A workflow has at most {MAX_STEPS} steps.")
        named: list[JsonValue] = [
            {"id": f"_{number}", **_without(step, _STEP_REMARKS)}
            if isinstance(step, dict)
            else step
            for number, step in enumerate(steps, 1)
        ]
        document = {**document, "steps": named}
    return validated(Workflow, _without(document, _WORKFLOW_REMARKS))


def _without(fields: Values, keys: tuple[str, ...]) -> Values:
    return {key: value for key, value in fields.items() if key not in keys}


def check_workflow(
    workflow: Workflow, catalogue: Catalogue, inputs: Mapping[str, ValueType]
) -> None:
    """Refuse unknown names, wrong types and cycles, before anything runs."""
    fields: dict[str, Mapping[str, ValueType]] = {"inputs": inputs}
    for step in workflow.steps:
        if step.id in fields or step.id == "item":
            raise Rejected("invalid_workflow", f"The id `{step.id}` is taken.")
        outputs = _spec(step, catalogue, step.id).outputs
        listed: dict[str, ValueType] = dict.fromkeys(outputs, "list")
        fields[step.id] = {**(outputs if step.for_each is None else listed), "outcome": "string"}
    for step in workflow.steps:
        for name in step.needs:
            if name not in fields or name == "inputs":
                raise Rejected("unknown_reference", f"{step.id} needs `{name}`, which is no step.")
        for path in (*step.reads(), *step.undo_reads()):
            _check_reference(path, step, fields)
        if step.for_each is not None:
            if any(path[0] == "item" for path in references(step.for_each)):
                raise Rejected("unknown_reference", f"{step.id}: `for_each` cannot use $item.")
            _check_type(step.for_each, "list", fields, f"{step.id}: for_each")
        check_call(step, catalogue, fields, step.id)
        if step.compensate:
            # A compensation sees the output of the one call that it undoes.
            own = {step.id: catalogue[step.uses].outputs}
            check_call(step.compensate, catalogue, fields | own, f"{step.id}.compensate")
    try:
        TopologicalSorter({s.id: sorted(s.dependencies) for s in workflow.steps}).prepare()
    except CycleError as error:
        raise Rejected(
            "cycle", f"Steps wait for each other: {' -> '.join(error.args[1])}."
        ) from None


def check_call(
    call: Call, catalogue: Catalogue, fields: Mapping[str, Mapping[str, ValueType]], where: str
) -> None:
    """Refuse a call whose step or arguments the catalogue does not have."""
    spec = _spec(call, catalogue, where)
    unknown = call.arguments.keys() - spec.arguments.keys()
    missing = spec.arguments.keys() - call.arguments.keys() - set(spec.optional)
    if unknown or missing:
        trouble = f"has no argument `{min(unknown)}`" if unknown else f"needs `{min(missing)}`"
        raise Rejected("bad_arguments", f"{where}: {call.uses} {trouble}.")
    for name, value in call.arguments.items():
        _check_type(value, spec.arguments[name], fields, f"{where}: {name}")


def _spec(call: Call, catalogue: Catalogue, where: str) -> StepSpec:
    if call.uses not in catalogue:
        known = ", ".join(catalogue)
        raise Rejected("unknown_step", f"{where}: no step `{call.uses[:80]}`. There are: {known}.")
    return catalogue[call.uses]


def _check_reference(path: Path, step: Step, fields: Mapping[str, Mapping[str, ValueType]]) -> None:
    if path[0] == "item" and step.for_each is not None:
        return
    if path[0] not in fields:
        raise Rejected("unknown_reference", f"{step.id}: ${path[0]} is not a step or `inputs`.")
    if len(path) > 1 and path[1] not in fields[path[0]]:
        known = ", ".join(fields[path[0]]) or "nothing"
        raise Rejected("unknown_reference", f"{step.id}: ${path[0]} has {known}; not {path[1]}.")


def _check_type(
    value: JsonValue, expected: ValueType, fields: Mapping[str, Mapping[str, ValueType]], where: str
) -> None:
    if path := whole_reference(value):
        given = fields.get(path[0], {}).get(path[1], "any") if len(path) == 2 else "any"
        fits = may_fit(given, expected)
    else:
        fits = has_type(value, expected)
    if not fits:
        raise Rejected("type_error", f"{where} must be of type {expected}.")
