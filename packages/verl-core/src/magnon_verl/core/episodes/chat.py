"""What episodes need of a policy, whether it speaks in tokens or through a chat API."""

from dataclasses import dataclass
from typing import Literal, Protocol, Self

from magnon_verl.core.protocol.answers import REASONING_TAG
from magnon_verl.core.protocol.rows import Message, TaskRow

FinishReason = Literal["stop", "length"]


@dataclass(frozen=True)
class Turn:
    """One assistant turn, with its prefill and suffix."""

    text: str
    finish_reason: FinishReason = "stop"


@dataclass(frozen=True)
class TurnForm:
    """How every turn of a row starts and ends."""

    prefill: str = ""
    stops: tuple[str, ...] = ()
    suffix: str = ""
    max_tokens: int | None = None
    action_stops: tuple[str, ...] = ()
    """Those of `stops` that end an action, and so do not count inside reasoning."""
    opens_in_reasoning: bool = False
    """Whether the chat template has opened the reasoning."""

    @classmethod
    def of(cls, row: TaskRow, stops: tuple[str, ...] = (), max_tokens: int | None = None) -> Self:
        """The form that a row asks for, with an environment's stop strings added."""
        given = tuple(filter(None, (*row.stops, *stops)))
        return cls(row.prefill or "", given, row.suffix or "", max_tokens, stops)

    def end_of(self, generated: str) -> int | None:
        """Where the text ends if it holds a stop string: after the one that is complete first."""
        ends = (self._end_at(stop, generated) for stop in self.stops)
        return min((end for end in ends if end is not None), default=None)

    def _end_at(self, stop: str, generated: str) -> int | None:
        before = "<think>" * self.opens_in_reasoning + self.prefill
        end = 0
        while (start := generated.find(stop, end)) >= 0:
            end = start + len(stop)
            if stop not in self.action_stops or not ends_in_reasoning(before + generated[:end]):
                return end
        return None

    def complete(self, generated: str, cut_short: bool) -> Turn:
        """The turn that the generated text makes. One that ran out of tokens gets no suffix."""
        end = self.end_of(generated)
        if end is None and cut_short:
            return Turn(self.prefill + generated, "length")
        return Turn(self.prefill + generated[:end] + self.suffix)


def ends_in_reasoning(text: str) -> bool:
    """Whether reasoning is still open at the end of a text."""
    tags = REASONING_TAG.findall(text)
    return bool(tags) and not tags[-1][0]


class Chat(Protocol):
    """A policy's context. It never changes, so a search can continue it in several ways."""

    async def speak(self, form: TurnForm) -> tuple[Turn, Self] | None:
        """Sample a turn, and give the context that ends with it. None if there is no room."""

    def said(self, text: str) -> Self:
        """The context with an assistant turn that was not sampled."""

    def told(self, message: Message) -> Self:
        """The context with a message for the policy to answer."""
