"""What every task with a reference design can say about how it is to be compared."""

from pydantic import Field

from magnon_verl.core import Settings, Task


class ReferenceRules(Task):
    """The fields that `volterra.equiv`, `volterra.cocotb` and `volterra.testbench` share."""

    assume: str | None = None
    """A Verilog expression over the inputs. Where it is false, the designs may differ."""
    reset_timing: bool = True
    """False if the prompt does not say whether resets are synchronous: either kind matches."""
    behavioural: bool = False
    """Accept an answer that cannot be synthesized, and simulate its source."""


class ProofSettings(Settings):
    """What a pass earns without a proof."""

    unproved_score: float = Field(default=1.0, gt=0, le=1)
    """The score of a design that is neither proved nor refuted, where a proof is possible."""
