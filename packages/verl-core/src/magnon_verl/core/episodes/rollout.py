"""Lets a policy play one episode. Training and `eval` both run this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from magnon_verl.core.episodes.chat import Chat, FinishReason, TurnForm
from magnon_verl.core.episodes.live import Episodes
from magnon_verl.core.protocol.answers import strip_reasoning
from magnon_verl.core.protocol.rows import Message, TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.multi_turn.state import Episode

ChatT = TypeVar("ChatT", bound=Chat)

_REFLECT = (
    "{feedback}\n\nDo not answer yet. Restate the message above in the first person, as your own "
    "reflection: what you found out, and what you will do differently."
)
_REFLECTION_TOKENS = 256


@dataclass(frozen=True)
class Rollout(Generic[ChatT]):
    """A finished episode."""

    episode: Episode
    chat: ChatT | None
    """The policy's context up to its last turn. None if it never got one."""
    messages: tuple[Message, ...]
    """What the policy saw and wrote: with reflection, not the environment's own words."""
    finish_reason: FinishReason = "stop"
    policy_calls: int = 0

    @property
    def verdict(self) -> Verdict:
        """How it ended."""
        assert self.episode.verdict is not None
        return self.episode.verdict


async def roll_out(
    episodes: Episodes,
    row: TaskRow,
    open_chat: Callable[[Sequence[Message]], ChatT],
    *,
    turn_tokens: int | None = None,
    reflect: bool = False,
) -> Rollout[ChatT]:
    """Alternate the policy and the environment until either is done, or the tokens run out."""
    episode = await episodes.begin(row)
    if episode.verdict:
        return Rollout(episode, None, episode.messages)
    form = TurnForm.of(row, episode.stop, turn_tokens)
    waiting, shown = open_chat(episode.messages), episode.messages
    result: Rollout[ChatT] = Rollout(episode, None, shown)
    calls = 0
    while spoken := await waiting.speak(form):
        turn, chat = spoken
        episode, calls = await episodes.step(episode, turn.text), calls + 1
        shown += (Message(role="assistant", content=episode.turns[-1]),)
        result = Rollout(episode, chat, shown, turn.finish_reason, calls)
        if episode.verdict:
            return result
        reply = episode.messages[-1]
        if reflect:
            reply, calls = await _reflection(chat, reply, turn_tokens), calls + 1
        waiting, shown = chat.told(reply), (*shown, reply)
    if not episode.turns:
        feedback = "The prompt leaves the model no room to answer."
        return replace(result, episode=episode.ended(Verdict.error("prompt_too_long", feedback)))
    episode = await episodes.finish(episode)
    return replace(result, episode=episode, finish_reason="length", policy_calls=calls)


async def _reflection(chat: Chat, reply: Message, turn_tokens: int | None) -> Message:
    """The feedback in the policy's words. It is given only what it would have seen anyway.

    The side chat is thrown away, so the reflection comes back as context, which carries no loss.
    """
    request = Message(role="user", content=_REFLECT.format(feedback=reply.content))
    limit = min(turn_tokens or _REFLECTION_TOKENS, _REFLECTION_TOKENS)
    spoken = await chat.told(request).speak(TurnForm(max_tokens=limit))
    text = strip_reasoning(spoken[0].text).strip() if spoken else ""
    return Message(role=reply.role, content=text) if text else reply
