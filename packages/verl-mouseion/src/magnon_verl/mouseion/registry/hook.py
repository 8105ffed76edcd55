"""The run hook that keeps the registry up to date."""

from magnon_verl.core import MagnonError
from magnon_verl.core.hooks import Checkpoint, RunEnd, RunHook, RunInfo


class RegistryHook(RunHook):
    """Registers a run's checkpoints and reward history as assets, with their lineage.

    Every call registers all that the run directory records, so one that failed is made good by
    the next.
    """

    def on_start(self, run: RunInfo) -> None:
        _catch_up(run)

    def on_checkpoint_saved(self, run: RunInfo, checkpoint: Checkpoint) -> None:
        _catch_up(run)

    def on_checkpoint_deleted(self, run: RunInfo, checkpoint: Checkpoint) -> None:
        _catch_up(run)

    def on_finish(self, run: RunInfo, end: RunEnd) -> None:
        _catch_up(run)


def _catch_up(run: RunInfo) -> None:
    from magnon_verl.mouseion.registry.runs import register
    from magnon_verl.mouseion.registry.store import Store

    try:
        register(run.directory, Store())
    except MagnonError as error:
        remedy = f"`magnon-verl mouseion register {run.directory}` registers the run afterwards."
        raise MagnonError(f"{error} {remedy}") from error
