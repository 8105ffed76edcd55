"""What `eval` needs of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from magnon_verl.core.episodes.chat import Chat
from magnon_verl.core.protocol.rows import Message


@dataclass(frozen=True)
class Sampling:
    """How turns are sampled. A temperature of 0 is greedy."""

    temperature: float = 1.0
    top_p: float = 1.0
    max_tokens: int = 1024
    """For one turn."""
    seed: int = 0


class Policy(Protocol):
    """A model that can hold many chats at once."""

    async def identify(self) -> str:
        """Get ready, and name the model, so that another cannot go on from its results."""

    def open(self, messages: Sequence[Message], seed: int) -> Chat:
        """A chat that is waiting for its first assistant turn."""

    async def close(self) -> None:
        """Release connections and threads."""
