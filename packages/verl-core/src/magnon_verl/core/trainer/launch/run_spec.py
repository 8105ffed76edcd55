"""What the command hands to the process that trains, and what it hears back."""

from typing import Literal

from magnon_verl.core.protocol.run_hook import RunFact, RunInfo
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunWriter


class RunSpec(RunFact):
    """A recipe that has passed every check that needs no training stack."""

    recipe: Recipe
    run: RunInfo
    """Its `device` is not settled yet."""
    dry_run: bool = False
    wandb: bool = False

    @property
    def directory(self) -> RunWriter:
        """The run directory."""
        return RunWriter(self.run.directory)


class Hardware(RunFact):
    """What the run will train on."""

    device: Literal["cpu", "gpu"]
    gpus_per_node: int = 1


class Outcome(RunFact):
    """How the process ended."""

    error: str | None = None
    bad_input: bool = False
    config: str | None = None
    """VeRL's configuration as YAML, after a dry run."""
