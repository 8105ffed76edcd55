"""The task of `envs.code`."""

from typing import Annotated, Self

from pydantic import (
    BaseModel,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    field_validator,
    model_validator,
)

from magnon_verl.core import Task

MAX_STREAM_CHARS = 2**22


class Example(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """One call, and what it must return."""

    args: tuple[JsonValue, ...] = ()
    """The positional arguments of the call."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Its keyword arguments."""
    expected: JsonValue
    """What it must return."""


class Run(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True):
    """One run of a program: what it reads, and what it must print."""

    stdin: str = Field(default="", max_length=MAX_STREAM_CHARS)
    """What the program reads."""
    stdout: str = Field(max_length=MAX_STREAM_CHARS)
    """What it must print."""


def _kind_of(test: object) -> str:
    streams = isinstance(test, dict) and test.keys() & {"stdin", "stdout"}
    return "run" if streams or isinstance(test, Run) else "call"


Test = Annotated[
    Annotated[Example, Tag("call")] | Annotated[Run, Tag("run")], Discriminator(_kind_of)
]


class CodeTask(Task):
    """A function to write, with `tests`, `check` or both; or a whole program, with `tests`."""

    entry_point: str = ""
    """The function's name. Leave it out for a program that reads and prints."""
    tests: tuple[Test, ...] = ()
    """Calls, as `{args, kwargs, expected}`, or runs of a program, as `{stdin, stdout}`."""
    check: str = ""
    """Python that defines `check(candidate)`, or asserts on the function by its name."""
    checker: str = ""
    """For a program with several right outputs: Python that defines `check(stdin, expected,
    output)`, which returns True or False."""
    tolerance: float | None = Field(default=None, ge=0, lt=1)
    """The absolute or relative error that a real number in `tests` may have."""
    preamble: str = ""
    """Python that runs before the answer, in its process: imports, helpers and a signature."""
    seed: int = 0
    """Seeds `random` for `check`."""
    show_assertions: bool = False
    """Whether feedback quotes a failed assertion's message or a program's expected output."""

    @property
    def calls(self) -> list[Example]:
        """The tests of a function."""
        return [test for test in self.tests if isinstance(test, Example)]

    @property
    def runs(self) -> list[Run]:
        """The tests of a whole program."""
        return [test for test in self.tests if isinstance(test, Run)]

    @field_validator("entry_point")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        name = name.removeprefix("Solution().").removeprefix("Solution.")
        if name and not name.isidentifier():
            raise ValueError("must be the name of a Python function")
        return name

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if not (self.tests or self.check.strip()):
            raise ValueError("give `tests` or `check`")
        if self.entry_point and (self.runs or self.checker):
            raise ValueError("`stdin`, `stdout` and `checker` test a program: drop `entry_point`")
        if not self.entry_point and (self.calls or self.check.strip()):
            raise ValueError(
                "entry_point: `check` and tests with `expected` need the function's name"
            )
        if self.checker and self.tolerance is not None:
            raise ValueError("give `checker` or `tolerance`, not both")
        return self
