"""The task of `volterra.verify`."""

from typing import Literal

from pydantic import Field

from magnon_verl.core import Task

TESTBENCH = "tb"
"""The module that an answer defines."""


class VerifyTask(Task):
    """Write a testbench that passes every correct design, and reports the faulty ones."""

    top: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_$]*$")
    """The module that the testbench instantiates."""
    reference: str
    """A correct design. Where an output is x, any value is correct."""
    library: str = ""
    """Modules and packages that the reference and the testbench may use. They get no faults."""
    parameters: dict[str, int | str] = Field(default_factory=dict)
    """Values for the parameters of `top`. A string is an expression or a type."""
    pass_share: float = Field(default=0.9, gt=0, le=1)
    """The share of the faulty variants that a testbench must catch in order to pass."""
    variants: int = Field(default=20, ge=1, le=200)
    """The most faulty variants to make from the reference."""
    faults: tuple[str, ...] = Field(default=(), max_length=200)
    """Faulty designs of your own, used in place of those. Any not shown to differ are left out."""
    alternatives: tuple[str, ...] = Field(default=(), max_length=20)
    """Other correct designs, which the testbench must pass too."""
    seed: int = 0
    """Chooses the faulty variants."""
    clocks: tuple[str, ...] | None = None
    """By default, found in the reference."""
    resets: dict[str, Literal[0, 1]] | None = None
    """Each reset with the level at which it acts. By default, found in the reference."""
