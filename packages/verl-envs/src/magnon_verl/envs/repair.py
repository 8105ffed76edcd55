"""The environments `envs.repair` and `envs.code`."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from magnon_verl.core import EnvSettings, Message, MultiTurnEnv, Reply, Task


class RepairSettings(EnvSettings):
    """How another attempt is asked for, and what it costs."""

    retry_cost: float = Field(default=0.05, ge=0, le=1)
    """Taken from the step reward of each attempt that is sent back."""
    request: str = "Fix it, and give the whole answer again."
    """What is said after the feedback."""


class RepairEnv(MultiTurnEnv[Task]):
    """Returns the feedback of the task's `reward` until an answer passes or the turns run out.

    Where the reward samples its tests, the last answer is judged on other stimulus.
    """

    settings_type = RepairSettings
    settings: RepairSettings
    snapshots = True
    max_turns = 3
    accepted = False

    def is_completed(self, messages: Sequence[Message], **kwargs: Any) -> bool:
        return self.accepted or kwargs["turn"] >= self.turn_limit

    def env_response(self, messages: Sequence[Message], **kwargs: Any) -> Reply:
        verdict = self.rehearse(messages[-1].content)
        self.accepted = verdict.status == "pass"
        if self.accepted:
            return Reply("Accepted.")
        lines = (f"That did not pass ({verdict.reason}).", verdict.feedback, self.settings.request)
        return Reply("\n".join(filter(None, lines)), reward=-self.settings.retry_cost)


class CodeRepairEnv(RepairEnv):
    """A Python function, sent back with the failing call until it passes."""

    default_reward = "envs.code"
