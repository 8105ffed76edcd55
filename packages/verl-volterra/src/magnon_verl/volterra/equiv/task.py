"""The task of `volterra.equiv`."""

from typing import Literal

from pydantic import Field

from magnon_verl.core import Task
from magnon_verl.volterra.verilog.line_range import LineRange


class EquivTask(Task):
    """Behave as the reference does, wherever its outputs are defined."""

    top: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_$]*$")
    reference: str
    library: str = ""
    """Modules, packages and interfaces that the reference and the answer may use."""
    parameters: dict[str, int | str] = Field(default_factory=dict)
    """Values for the parameters of `top` in both designs. A string is an expression or a type."""
    hole: LineRange | None = None
    """The first and last of the reference's lines that the answer takes the place of."""
    seed: int = 0
    cycles: int = Field(default=1000, ge=16, le=100_000)
    """The length of the stimulus: clock cycles, or input vectors where there is no clock."""
    clocks: tuple[str, ...] | None = None
    """By default, found in the reference."""
    resets: dict[str, Literal[0, 1]] | None = None
    """Each reset with the level at which it acts. By default, found in the reference."""
    require_proof: bool = False
    """Fail an answer that simulation cannot fault but that is not proved either."""
