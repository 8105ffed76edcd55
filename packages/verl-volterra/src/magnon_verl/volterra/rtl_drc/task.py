"""The task of `volterra.rtl_drc`."""

from fnmatch import fnmatchcase

from pydantic import Field, field_validator

from magnon_verl.core import Task
from magnon_verl.volterra.verilog.line_range import LineRange

BEST_FAIL = 0.2
"""What a design that breaks a rule scores if all its ports have logic. A stub scores 0."""
WAIVABLE = (
    "multiple_drivers",
    "combinational_loop",
    "latch",
    "undriven_output",
    "no_logic",
    "delay",
)


class RtlDrcTask(Task):
    """Synthesize cleanly. Only the form is checked, so weight it below a simulation."""

    top: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_$]*$")
    """The module that an answer must define."""
    reference: str | None = None
    """A correct design. It shows which inputs and outputs an answer's logic must have."""
    library: str = ""
    """Modules, packages and interfaces that the answer may use."""
    parameters: dict[str, int | str] = Field(default_factory=dict)
    """Values for the parameters of `top`."""
    hole: LineRange | None = None
    """The first and last of the reference's lines that the answer takes the place of."""
    hole_lead: str = ""
    """How the hole begins, such as `else q <=`. An answer may leave out its first words."""
    waivers: tuple[str, ...] = ()
    """Each is a rule, or `rule:pattern` for the signals that match, such as `latch:hold_*`."""

    @field_validator("waivers")
    @classmethod
    def _name_rules(cls, waivers: tuple[str, ...]) -> tuple[str, ...]:
        for waiver in waivers:
            if waiver.partition(":")[0] not in WAIVABLE:
                raise ValueError(f"{waiver!r} names no rule; they are {', '.join(WAIVABLE)}")
            if waiver.startswith("delay:"):
                raise ValueError("`delay` is waived for the whole design, without a pattern")
        return waivers

    def waives(self, rule: str, signal: str = "") -> bool:
        """Whether this signal may break this rule."""
        parts = (waiver.partition(":") for waiver in self.waivers)
        return any(name == rule and fnmatchcase(signal, glob or "*") for name, _, glob in parts)
