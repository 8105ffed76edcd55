"""The task of `volterra.equiv`."""

from typing import Literal

from pydantic import Field

from magnon_verl.volterra.equiv.rules import ReferenceRules
from magnon_verl.volterra.verilog.line_range import LineRange


class EquivTask(ReferenceRules):
    """Behave as the reference does, wherever its outputs are defined."""

    top: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_$]*$")
    """The module that an answer must define."""
    reference: str
    """A correct design."""
    library: str = ""
    """Modules, packages and interfaces that the reference and the answer may use."""
    parameters: dict[str, int | str] = Field(default_factory=dict)
    """Values for the parameters of `top` in both designs. A string is an expression or a type."""
    hole: LineRange | None = None
    """The first and last of the reference's lines that the answer takes the place of."""
    hole_lead: str = ""
    """How the hole begins, such as `else q <=`. An answer may leave out its first words."""
    initial_values: bool = True
    """False if the prompt does not state the reference's initial values: they are not compared."""
    survives_reset: bool = True
    """False if a register that the reference does not reset may hold anything after a reset."""
    seed: int = 0
    """Seeds the random stimulus."""
    cycles: int = Field(default=1000, ge=16, le=100_000)
    """An answer that the solver cannot decide is simulated for up to 16 times this many cycles."""
    clocks: tuple[str, ...] | None = None
    """By default, found in the reference."""
    resets: dict[str, Literal[0, 1]] | None = None
    """Each reset with the level at which it acts. By default, found in the reference."""
    require_proof: bool = False
    """Fail an answer that simulation cannot fault but that is not proved either."""
