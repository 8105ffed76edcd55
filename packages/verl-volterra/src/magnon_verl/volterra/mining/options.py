"""The options of `data import rtl`."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from magnon_verl.core import Settings
from magnon_verl.volterra.ppa.task import Objective

KINDS = {
    "fill": "magnon_verl.volterra.mining.fill:fill_tasks",
    "repair": "magnon_verl.volterra.mining.repair:repair_tasks",
    "spec": "magnon_verl.volterra.mining.spec:spec_tasks",
    "tests": "magnon_verl.volterra.mining.fill:fill_tasks",
    "optimise": "magnon_verl.volterra.mining.optimise:optimise_tasks",
    "verify": "magnon_verl.volterra.mining.verify:verify_tasks",
}
"""Each kind of task, and its function from a `Workbench` to `Streams`."""

Level = Literal[1, 2, 3, 4]


class RtlOptions(Settings):
    """What `data import rtl FOLDER key=value ...` can set."""

    kinds: tuple[str, ...] = Field(default=("fill", "repair"), min_length=1)
    """The kinds of task to make."""
    levels: tuple[Level, ...] = Field(default=(1, 2, 3, 4), min_length=1)
    """Their sizes: 1 an assignment, 2 a short statement, 3 a block, 4 the whole module."""
    per_module: int = Field(default=6, ge=1)
    """The most tasks from one module. Kinds and levels take turns."""
    objectives: tuple[Objective, ...] = Field(default=("area",), min_length=1)
    """For `optimise`: what to lower, of `area`, `delay` and `area_delay`. Each gives a task."""
    file_list: str | None = None
    """A `.f` file that names the sources, include folders and macros."""
    defines: dict[str, str | int | None] = Field(default_factory=dict)
    """Macros to define, as `defines.NAME=VALUE`. `SYNTHESIS` is always defined."""
    parameters: dict[str, dict[str, int | str]] = Field(default_factory=dict)
    """Values for a module's parameters, as `parameters.MODULE.NAME=VALUE`."""
    exclude: tuple[str, ...] = ()
    """Patterns for modules or paths that give no tasks, such as `vendor/*`."""
    context_chars: int | None = Field(default=None, ge=100)
    """How much code a prompt shows around its site. By default it grows with the level."""
    max_prompt_chars: int = Field(default=16_000, ge=200)
    """A task with a longer prompt is not made."""
    max_bits: int = Field(default=4096, ge=1)
    """A module is left out if its signals, and its submodules', have more. Proofs would be slow."""
    max_answer_chars: int | None = Field(default=None, ge=1)
    """A task is not made if the model has to write more than this."""
    prefill: bool = False
    """Begin each level 1 answer for the model, up to the `=`, and stop it at the `;`."""
    server: str | None = None
    """For `spec`: the base URL of an OpenAI-compatible chat server."""
    model: str | None = None
    """For `spec`: the model on that server, if it serves several."""
    server_max_tokens: int = Field(default=4096, ge=1)
    """For `spec`: the most tokens in one of the server's replies."""
    tests_cpu_s: float = Field(default=4, gt=0)
    """For `tests`: a task takes its suite's first test, and more while they fit in this time."""
    seed: int = 0
    """Chooses the sites and the faults."""
    workers: int | None = Field(default=None, ge=1)
    """By default, one for each core."""

    @field_validator("kinds", "levels", "objectives", "exclude", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        if not isinstance(given, str | int):
            return given
        parts = [part.strip() for part in str(given).split(",")]
        return [int(part) if part.isdecimal() else part for part in parts]

    @field_validator("kinds")
    @classmethod
    def _are_known(cls, kinds: tuple[str, ...]) -> tuple[str, ...]:
        for kind in kinds:
            if kind not in KINDS:
                raise ValueError(f"no kind {kind!r}; there are {', '.join(KINDS)}")
        return tuple(dict.fromkeys(kinds))

    @model_validator(mode="after")
    def _spec_has_a_server(self) -> Self:
        if "spec" in self.kinds and not self.server:
            raise ValueError(
                "the kind `spec` needs server=URL, a chat server that describes modules"
            )
        return self
