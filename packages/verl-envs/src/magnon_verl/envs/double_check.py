"""The `envs.double_check` environment."""

from collections.abc import Sequence
from typing import Any

from magnon_verl.core import EnvSettings, Message, MultiTurnEnv, Task


class DoubleCheckSettings(EnvSettings):
    """What the model is asked."""

    question: str = "Are you sure? Check your answer, then give it again in full."
    """What the model is asked after its first answer."""


class DoubleCheckEnv(MultiTurnEnv[Task]):
    """Asks once whether the model is sure. The task's `reward` judges the second answer."""

    settings_type = DoubleCheckSettings
    settings: DoubleCheckSettings
    snapshots = True
    max_turns = 2

    def is_completed(self, messages: Sequence[Message], **kwargs: Any) -> bool:
        return bool(kwargs["turn"] >= 2)

    def env_response(self, messages: Sequence[Message], **kwargs: Any) -> str:
        return self.settings.question
