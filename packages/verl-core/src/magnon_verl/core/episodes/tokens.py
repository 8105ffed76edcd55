"""A chat as token ids. What the policy sampled is kept as it is, and never tokenised again."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from magnon_verl.core.episodes.chat import Turn, TurnForm
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Message

_TURN, _REPLY = "MAGNON0TURN", "MAGNON0REPLY"
_OPEN_REASONING = re.compile(r"<(?:think|thinking|reasoning)>\s*\Z")


@dataclass(frozen=True)
class Sampled:
    """Tokens from the policy, with the end-of-turn token if it wrote one."""

    ids: Sequence[int]
    logprobs: Sequence[float] | None = None


Sampler = Callable[[list[int], int, tuple[str, ...]], Awaitable[Sampled]]
"""Continues a prompt for at most so many tokens, or until one of the stop strings is complete."""


class Template:
    """A tokenizer's chat template, taken apart so that a chat can grow by appending."""

    def __init__(self, tokenizer: Any, options: Mapping[str, Any] | None = None) -> None:
        self._tokenizer = tokenizer
        self._options = dict(options or {})
        added = tokenizer.added_tokens_decoder
        self._special = {id: token.content for id, token in added.items() if token.special}
        self._special_text = re.compile("|".join(map(re.escape, self._special.values())) or "(?!)")
        self._joints: dict[str, tuple[str, str]] = {}

    def encode(self, text: str) -> list[int]:
        """The ids of a text, with nothing added."""
        return list(self._tokenizer.encode(text, add_special_tokens=False)) if text else []

    def decode(self, ids: Sequence[int]) -> str:
        """The text of some ids, without special tokens."""
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=True))

    def is_special(self, id: int) -> bool:
        """Whether a token is the template's, such as the end of a turn."""
        return id in self._special

    def opening(self, messages: Sequence[Message]) -> str:
        """The chat's text up to where the assistant starts to write."""
        return self._render([message.model_dump() for message in messages])

    def closing(self) -> list[int]:
        """What ends an assistant turn, up to its end-of-turn token."""
        ids = self.encode(self._joint("user")[0])
        return next((ids[: at + 1] for at, id in enumerate(ids) if self.is_special(id)), [])

    def between(self, message: Message, last_id: int) -> str:
        """The text from the end of an assistant turn, through a reply, to the start of the next."""
        before, after = self._joint(message.role)
        ending = self._special.get(last_id)
        if ending and before.lstrip().startswith(ending):
            before = before.lstrip().removeprefix(ending)
        # A tool can print anything, and must not be able to open a turn of its own.
        content = self._special_text.sub(lambda m: f"{m[0][0]} {m[0][1:]}", message.content)
        return before + content + after

    def _joint(self, role: str) -> tuple[str, str]:
        # Templates rewrite earlier turns, so the real chat is never rendered a second time.
        if role not in self._joints:
            chat = (("user", "Hello."), ("assistant", _TURN), (role, _REPLY))
            text = self._render([{"role": who, "content": content} for who, content in chat])
            before, found, after = text.partition(_TURN)[2].partition(_REPLY)
            if not found:
                raise InputError(f"The chat template drops an assistant turn or a {role} reply.")
            self._joints[role] = before, after
        return self._joints[role]

    def _render(self, messages: list[dict[str, str]]) -> str:
        try:
            text: str = self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **self._options
            )
        except Exception as error:
            raise InputError(f"The model's chat template refuses this chat: {error}") from None
        return text


@dataclass(frozen=True)
class TokenChat:
    """A `Chat` in tokens. Everything after the prompt counts towards `max_tokens`."""

    template: Template
    sampler: Sampler
    max_tokens: int
    pending: str
    """Text that joins the tokens when the next turn starts, so that no episode ends in a reply."""
    max_prompt_tokens: int | None = None
    prompt: tuple[int, ...] = ()
    ids: tuple[int, ...] = ()
    mask: tuple[int, ...] = ()
    """1 for each token that the policy sampled in this very context, else 0."""
    logprobs: tuple[float, ...] = ()
    spans: tuple[tuple[int, int], ...] = ()
    """Where each assistant turn lies in `ids`, without its prefill and suffix."""

    @classmethod
    def open(
        cls,
        template: Template,
        sampler: Sampler,
        messages: Sequence[Message],
        max_tokens: int,
        max_prompt_tokens: int | None = None,
    ) -> Self:
        """A chat that is waiting for its first assistant turn."""
        return cls(template, sampler, max_tokens, template.opening(messages), max_prompt_tokens)

    async def speak(self, form: TurnForm) -> tuple[Turn, Self] | None:
        chat = self._settled(form.prefill)
        room = min(chat.max_tokens - len(chat.ids), form.max_tokens or chat.max_tokens)
        if room <= 0 or len(chat.prompt) > (self.max_prompt_tokens or len(chat.prompt)):
            return None
        if _OPEN_REASONING.search(self.pending[-40:]):
            form = replace(form, opens_in_reasoning=True)
        ids, logprobs = await chat._sample(form, room)
        if not ids:
            return None
        closed = self.template.is_special(ids[-1])
        turn = form.complete(self.template.decode(ids), len(ids) == room and not closed)
        chat = chat._with_turn(ids, 1, logprobs)
        finished = turn.finish_reason == "stop" and not closed
        return turn, replace(chat, pending=form.suffix if finished else "")

    def said(self, text: str) -> Self:
        ids = (*self.template.encode(text), *self.template.closing())
        return self._settled("")._with_turn(ids, 0, (0.0,) * len(ids))

    def told(self, message: Message) -> Self:
        return replace(self, pending=self.pending + self.template.between(message, self.ids[-1]))

    async def _sample(self, form: TurnForm, room: int) -> tuple[tuple[int, ...], tuple[float, ...]]:
        """An engine stops at any stop string, so it is asked to go on after one in reasoning."""
        ids: tuple[int, ...] = ()
        logprobs: tuple[float, ...] = ()
        while len(ids) < room:
            left = room - len(ids)
            sampled = await self.sampler([*self.prompt, *self.ids, *ids], left, form.stops)
            new = tuple(sampled.ids[:left])
            ids += new
            logprobs += tuple(sampled.logprobs or [0.0] * len(new))[: len(new)]
            if not (new and form.action_stops) or self.template.is_special(new[-1]):
                break
            text = self.template.decode(new)
            paused = any(stop in text for stop in form.action_stops)
            if not paused or form.end_of(self.template.decode(ids)) is not None:
                break
        return ids, logprobs

    def _settled(self, prefill: str) -> Self:
        ids = tuple(self.template.encode(self.pending + prefill))
        if not self.prompt:
            return replace(self, pending="", prompt=ids)
        return replace(self._extended(ids, 0, (0.0,) * len(ids)), pending="")

    def _with_turn(self, ids: tuple[int, ...], mask: int, logprobs: tuple[float, ...]) -> Self:
        span = (len(self.ids), len(self.ids) + len(ids))
        return replace(self._extended(ids, mask, logprobs), spans=(*self.spans, span))

    def _extended(self, ids: tuple[int, ...], mask: int, logprobs: tuple[float, ...]) -> Self:
        return replace(
            self,
            ids=self.ids + ids,
            mask=self.mask + (mask,) * len(ids),
            logprobs=self.logprobs + logprobs,
        )
