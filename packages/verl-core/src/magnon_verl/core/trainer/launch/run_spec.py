"""What the command hands to the process that trains, and what it hears back."""

import traceback
from typing import Literal, Self

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.run_hook import RunFact, RunInfo
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunWriter
from magnon_verl.core.trainer.launch.gpus import Gpu
from magnon_verl.core.trainer.rollout.sample_buffer import training_error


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
    """For training. On a CPU, the number of processes that train."""
    gpu: Gpu | None = None
    """None on a CPU, and in a dry run."""

    @property
    def sharded(self) -> bool:
        """Whether FSDP2 trains and separate servers sample, as they always do on GPUs."""
        return self.device == "gpu" or self.gpus_per_node > 1


class Outcome(RunFact):
    """How the process ended."""

    error: str | None = None
    bad_input: bool = False
    config: str | None = None
    """VeRL's configuration as YAML, after a dry run."""

    @classmethod
    def of_failure(cls, error: BaseException) -> Self:
        """The outcome of an exception, whose traceback goes to the log."""
        traceback.print_exception(error)
        cause = training_error(error)
        return cls(error=str(cause), bad_input=isinstance(cause, InputError))
