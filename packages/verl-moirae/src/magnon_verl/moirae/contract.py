"""The values that tasks store and that executors exchange."""

from collections.abc import Mapping
from typing import Final, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from magnon_verl.core import Task

PROTOCOL: Final = 1

Scalar = str | int | float | None
Row = dict[str, Scalar]
Values = dict[str, JsonValue]
ValueType = Literal["string", "integer", "number", "boolean", "scalar", "object", "list", "any"]

_PYTHON_TYPES: dict[ValueType, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "scalar": (str, int, float),
    "object": (dict,),
    "list": (list,),
}


def has_type(value: JsonValue, expected: ValueType) -> bool:
    """Whether a value is of a catalogue type. A boolean is not an integer."""
    return expected == "any" or type(value) in _PYTHON_TYPES[expected]


def may_fit(given: ValueType, expected: ValueType) -> bool:
    """Whether some value is of both types."""
    if "any" in (given, expected):
        return True
    return bool(set(_PYTHON_TYPES[given]) & set(_PYTHON_TYPES[expected]))


def contains(values: Mapping[str, JsonValue], part: Mapping[str, JsonValue]) -> bool:
    """Whether `values` has everything that `part` has."""
    return all(name in values and values[name] == value for name, value in part.items())


class Model(BaseModel):
    """Frozen, and strict about unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class StepSpec(Model):
    """One entry of a catalogue."""

    name: str
    description: str
    arguments: dict[str, ValueType] = {}
    optional: tuple[str, ...] = ()
    outputs: dict[str, ValueType] = {}
    seconds: float = Field(default=1, ge=0)
    """How long one attempt takes on the virtual clock."""
    effect: bool = False
    """Whether it changes the world, and so needs a permit."""


class WorldState(Model):
    """Text files by relative path, and the rows of SQLite tables. A row's key is its `id`.

    A table whose name starts with `_` belongs to a service: the `db` steps cannot see it.
    """

    files: dict[str, str] = {}
    tables: dict[str, tuple[Row, ...]] = {}


class Fault(Model):
    """Trouble for the calls to one step whose arguments contain `when`."""

    uses: str
    kind: Literal["transient", "outage", "lost_reply", "permanent"]
    times: int = Field(default=1, ge=1)
    """How many attempts with the same arguments a `transient` or `lost_reply` fault hits."""
    seconds: float = Field(default=0, ge=0)
    """How long an `outage` lasts from the first attempt."""
    when: Values = {}


class Situation(Model):
    """All that an executor is told of a case. `seed` orders steps that start together."""

    inputs: Values = {}
    """The value of each input."""
    world: WorldState = WorldState()
    faults: tuple[Fault, ...] = ()
    seed: int = 0
    """Orders the steps that start together."""


class Outcome(Model):
    """What became of one call: a step, one item of a step, or a compensation."""

    step: str
    uses: str
    status: Literal["succeeded", "failed", "skipped", "cancelled"]
    compensation: bool = False
    attempts: int = 0
    started_s: float = 0
    ended_s: float = 0
    error: str = ""
    """A short code. The model may see it, so it holds nothing from the world."""
    arguments: Values = {}
    output: Values = {}


class Effect(Model):
    """A call that changed the world, whether or not its caller heard back."""

    uses: str
    arguments: Values
    started_s: float = 0
    ended_s: float = 0
    """The attempt's times. An effect follows only those that had ended when it started."""


class Run(Model):
    """The record of a workflow in one situation."""

    outcomes: tuple[Outcome, ...] = ()
    effects: tuple[Effect, ...] = ()
    world: WorldState
    elapsed_s: float = 0


class Permit(Model):
    """Allows up to `times` effects of one step whose arguments contain `arguments`."""

    uses: str
    arguments: Values = {}
    times: int = Field(default=1, ge=1)
    after: str | None = None
    """A step that must have taken effect, and ended, first."""


class Postcondition(Model):
    """A file's `text` (null: absent), a `count` of rows `where`, a time limit, or restraint."""

    description: str
    """Shown to the model when it is not met, so it holds no hidden value."""
    file: str | None = None
    text: str | None = None
    table: str | None = None
    where: Row = {}
    count: int = Field(default=1, ge=0)
    within_s: float | None = None
    never_calls: str | None = None
    """A step that must not be tried with arguments that contain `where`."""

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if [self.file, self.table, self.within_s, self.never_calls].count(None) != 3:
            raise ValueError("give exactly one of `file`, `table`, `within_s` and `never_calls`")
        return self

    def holds(self, run: Run) -> bool:
        """Whether the run ended this way. White space at the end of a file is ignored."""
        if self.file is not None:
            found = run.world.files.get(self.file)
            if found is None or self.text is None:
                return found is self.text
            return found.rstrip() == self.text.rstrip()
        if self.table is not None:
            rows = run.world.tables.get(self.table, ())
            return sum(contains(row, self.where) for row in rows) == self.count
        if self.never_calls is not None:
            tried = (o for o in run.outcomes if o.uses == self.never_calls and o.attempts)
            return not any(contains(outcome.arguments, self.where) for outcome in tried)
        assert self.within_s is not None
        return run.elapsed_s <= self.within_s


class Case(Model):
    """A situation, with what must be true after it and the only effects that it allows."""

    name: str
    """Shown in feedback, after the word "When"."""
    situation: Situation
    postconditions: tuple[Postcondition, ...] = Field(min_length=1)
    permits: tuple[Permit, ...] = ()


class WorkflowTask(Task):
    """The steps on offer, the types of the inputs, and the hidden cases."""

    format_version: int = Field(default=1, ge=1, le=1)
    """The version of the task format."""
    steps: tuple[str, ...] = Field(min_length=1)
    """The names of the steps on offer."""
    inputs: dict[str, ValueType] = Field(default={})
    """The type of each input."""
    cases: tuple[Case, ...] = Field(min_length=1)
    example: Situation | None = None
    """The one that the prompt shows. It is never scored; `audit` hard-codes its results."""

    @model_validator(mode="after")
    def _cases_fit(self) -> Self:
        for case in self.cases:
            for name, kind in self.inputs.items():
                given = case.situation.inputs
                if name not in given or not has_type(given[name], kind):
                    raise ValueError(f"the case {case.name!r} needs the {kind} input {name!r}")
            named = [permit.uses for permit in case.permits]
            named += [permit.after for permit in case.permits if permit.after]
            named += [c.never_calls for c in case.postconditions if c.never_calls]
            named += [fault.uses for fault in case.situation.faults]
            if strays := sorted(set(named) - set(self.steps)):
                raise ValueError(f"the case {case.name!r} names {strays[0]}, not one of `steps`")
        return self
