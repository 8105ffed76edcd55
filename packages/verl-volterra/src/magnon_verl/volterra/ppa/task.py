"""The task and the settings of `volterra.ppa`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from magnon_verl.core import Settings
from magnon_verl.volterra.equiv.task import EquivTask

Objective = Literal["area", "delay", "area_delay"]

BASE = 0.5
"""What a copy of the reference scores."""
WORST_PASS = 0.25
"""What a right design approaches as it gets ever worse than the reference."""
SHORT_OF_GAIN = 0.4
"""The share of its score that a right design keeps if it misses `min_gain`."""


class PpaTask(EquivTask):
    """Behave as the reference does, with less area or delay. A proof is always required."""

    objective: Objective = "area"
    """What to lower: `area`, `delay`, or `area_delay`, their product."""
    min_gain: float | None = Field(default=None, gt=0, lt=1)
    """Fail a right design unless it lowers the objective by this share. For repair loops."""

    @model_validator(mode="before")
    @classmethod
    def _names_no_file(cls, given: Any) -> Any:
        if isinstance(given, dict) and "liberty" in given:
            raise ValueError("a task cannot name a file; use the setting volterra.ppa.liberty")
        return given


class PpaSettings(Settings):
    """Which cells the estimates use."""

    liberty: str | None = None
    """A Liberty file, plain or gzipped. By default, a small generic library."""
    dont_use: tuple[Annotated[str, Field(pattern=r"^[\w*][\w*.]*$")], ...] = ()
    """Cells of the Liberty file to leave out, by name or with `*`, such as `*lpflow*`."""

    @field_validator("liberty")
    @classmethod
    def _exists(cls, given: str | None) -> str | None:
        if given is None:
            return None
        path = Path(given).expanduser().absolute()
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        return str(path)

    @field_validator("dont_use", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return given.split(",") if isinstance(given, str) else given
