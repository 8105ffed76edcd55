"""A model behind an OpenAI-compatible chat API, such as vLLM's, as a policy for `eval`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Self

from pydantic import JsonValue

from magnon_verl.core.chat import ChatClient, ContextFull
from magnon_verl.core.episodes.chat import Turn, TurnForm
from magnon_verl.core.evaluation.policy import Sampling
from magnon_verl.core.protocol.rows import Message


class ServerPolicy:
    """Samples turns from a server. The arguments are `ChatClient`'s; `extra_body` is `fields`."""

    def __init__(
        self,
        base_url: str,
        model: str | None,
        sampling: Sampling,
        *,
        api_key: str | None = None,
        retries: int = 5,
        timeout_s: float = 600,
        extra_body: Mapping[str, JsonValue] | None = None,
    ) -> None:
        fields = {"temperature": sampling.temperature, "top_p": sampling.top_p}
        self.client = ChatClient(
            base_url,
            model,
            api_key=api_key,
            fields={**fields, **(extra_body or {})},
            retries=retries,
            timeout_s=timeout_s,
        )
        self._sampling = sampling

    async def identify(self) -> str:
        return await self.client.model()

    def open(self, messages: Sequence[Message], seed: int) -> "ServerChat":
        return ServerChat(self, tuple(messages), Random(seed))

    async def close(self) -> None:
        await self.client.close()

    async def complete(self, messages: Sequence[Message], form: TurnForm, seed: int) -> Turn | None:
        """One turn, or None if the chat no longer fits the model's context."""

        def has_stopped(text: str) -> bool:
            return form.end_of(_after_prefill(text, form.prefill)) is not None

        try:
            reply = await self.client.complete(
                messages,
                max_tokens=form.max_tokens or self._sampling.max_tokens,
                seed=seed,
                prefill=form.prefill,
                # Servers drop a stop string without saying which they met, so we watch for them.
                until=has_stopped if form.stops else None,
            )
        except ContextFull:
            return None
        generated = _after_prefill(reply.text, form.prefill)
        turn = form.complete(generated, reply.finish_reason == "length")
        if reply.reasoning:
            return replace(turn, text=f"<think>{reply.reasoning}</think>{turn.text}")
        return turn


def _after_prefill(text: str, prefill: str) -> str:
    """llama.cpp repeats the prefill, and vLLM does not."""
    return "" if prefill.startswith(text) else text.removeprefix(prefill)


@dataclass(frozen=True)
class ServerChat:
    """A `Chat` in messages."""

    policy: ServerPolicy
    messages: tuple[Message, ...]
    seeds: Random

    async def speak(self, form: TurnForm) -> tuple[Turn, Self] | None:
        turn = await self.policy.complete(self.messages, form, self.seeds.getrandbits(31))
        return None if turn is None else (turn, self.said(turn.text))

    def said(self, text: str) -> Self:
        return self.told(Message(role="assistant", content=text))

    def told(self, message: Message) -> Self:
        return replace(self, messages=(*self.messages, message))
