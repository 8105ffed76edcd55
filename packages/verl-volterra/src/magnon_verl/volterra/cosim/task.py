"""The task and the settings of `volterra.cocotb`."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from magnon_verl.volterra.equiv.rules import ProofSettings, ReferenceRules
from magnon_verl.volterra.verilog.line_range import LineRange

TEST_MODULE = "test_design"

Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_$]*$", max_length=200)]
FILE_NAME = r"^(\w[\w.-]*/)*\w[\w.-]*$"
_FileName = Annotated[str, Field(pattern=FILE_NAME, max_length=200)]
_ModuleName = Annotated[str, Field(pattern=r"^\w+(\.\w+)*$", max_length=200)]
_Literal = Annotated[str, Field(pattern=r"^[ -~]+$")]
_TIME = r"10{0,2}[munpf]?s"


class Run(BaseModel):
    """One build of the design, and the tests run against it."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    parameters: dict[Name, int | _Literal] = {}
    """Overrides for the parameters of `top`. A string is a Verilog literal."""
    env: dict[Name, Annotated[str, Field(pattern=r"^[^\x00]*$")]] = {}
    """Variables for the tests. They cannot replace those that configure the simulator."""
    plusargs: dict[str, str | bool] = {}
    """What the tests find in `cocotb.plusargs`."""
    test_filter: str | None = None
    """A regular expression that selects tests by name, as `COCOTB_TEST_FILTER` does."""
    test_modules: tuple[_ModuleName, ...] = Field(default=(TEST_MODULE,), min_length=1)
    """Modules of `files` to run in place of `tests`."""
    seed: int = 0
    """Added to the task's seed, so that a repeated run has new stimulus."""


class CocotbTask(ReferenceRules):
    """A module to write, and the cocotb tests that it must pass."""

    top: Name
    """The module that the tests drive."""
    tests: str
    """The source of a cocotb test module."""
    seed: int = 0
    """Seeds the tests' random stimulus."""
    reference: str | None = None
    """A correct design. It must pass the tests, and answers must have its ports."""
    check_reference: bool = True
    """Fail an answer that passes the tests but is shown to differ from the reference."""
    hole: LineRange | None = None
    """The first and last of the reference's lines that the answer takes the place of."""
    hole_lead: str = ""
    """How the hole begins, such as `else q <=`. An answer may leave out its first words."""
    library: str = ""
    """Verilog that the task supplies, which the answer may instantiate."""
    module: Name | None = None
    """What the answer defines, when `top` is a wrapper in `library`."""
    files: dict[_FileName, str] = Field(default_factory=dict)
    """Python modules and data for the tests, by relative path."""
    runs: tuple[Run, ...] = Field(default=(Run(),), min_length=1)
    """Builds of the design, which must all pass."""
    simulator: Literal["icarus", "verilator"] = "icarus"
    """Verilator takes seconds to compile, and then runs a large design much faster."""
    timescale: str = Field(default="1ns/1ps", pattern=f"^{_TIME}/{_TIME}$")
    """The unit and precision of time. It replaces any in the answer."""
    stall_s: float = Field(default=0.5, gt=0)
    """The CPU time that the design may spend within one time step."""

    @property
    def wanted(self) -> str:
        """The module that an answer must define."""
        return self.module or self.top

    @model_validator(mode="after")
    def _files_leave_room_for_the_tests(self) -> Self:
        if f"{TEST_MODULE}.py" in self.files:
            raise ValueError(f"files: {TEST_MODULE}.py is where `tests` is written; rename it")
        return self


class CocotbSettings(ProofSettings):
    """What `--set volterra.cocotb.KEY=VALUE` can change."""

    partial_credit: bool = False
    """A failing design scores half the share of tests that it passes."""
    check_reference: bool = True
    """False leaves the verdict to the tests, whatever a task says."""
    warm: bool = True
    """False starts a fresh simulator and a fresh Python for every answer."""
