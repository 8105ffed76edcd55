"""The task of `volterra.testbench`."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from magnon_verl.volterra.equiv.rules import ProofSettings, ReferenceRules

_Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_$]*$")]
FILE_NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$"


class TestbenchTask(ReferenceRules):
    """Make a testbench report success. The patterns see only what the testbench itself prints."""

    top: _Name
    """The module that an answer must define."""
    testbench: str
    """Self-checking Verilog that instantiates `top`."""
    testbench_top: _Name = "tb"
    """The testbench's own top module."""
    reference: str
    """A known-good `top`. It gives the ports, and shows that the testbench runs."""
    library: str = ""
    """Macros that the reference and the answer may use, and modules that they need not define."""
    check_reference: bool = True
    """Fail an answer that passes the testbench but is shown to differ from the reference."""
    initial_values: bool = True
    """False if the prompt does not state the reference's initial values: they are not required."""
    pass_pattern: str
    """A regular expression that must match, its groups capturing the same as for the reference."""
    fail_pattern: str | None = None
    """A regular expression that must not match."""
    files: dict[Annotated[str, Field(pattern=FILE_NAME)], str] = Field(default_factory=dict)
    """Data that the testbench reads, by file name."""
    catch_unknowns: bool = True
    """Fail a design whose x or z leaves a test undecided where the reference's outputs do not."""

    @field_validator("pass_pattern", "fail_pattern")
    @classmethod
    def _is_a_pattern(cls, pattern: str | None) -> str | None:
        try:
            if pattern is not None and re.search(pattern, ""):
                raise ValueError("it matches even when the testbench prints nothing")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern


class TestbenchSettings(ProofSettings):
    """What `--set volterra.testbench.KEY=VALUE` can change."""

    verdict: Literal["hardware", "benchmark"] = "hardware"
    """`benchmark` is the testbench's verdict on the source alone, as in published figures."""
