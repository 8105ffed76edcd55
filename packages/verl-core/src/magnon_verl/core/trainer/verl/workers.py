"""VeRL's training worker, for the critic and the warm start."""

from typing import Any

from verl.utils.import_utils import import_external_libs
from verl.workers.engine_workers import TrainingWorker


class EngineWorker(TrainingWorker):
    """Registers our engines before it builds one. VeRL does that only in the policy's worker."""

    def __init__(self, config: Any) -> None:
        import_external_libs(config.model_config.external_lib)
        super().__init__(config)
