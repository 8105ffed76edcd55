"""Reads a chat completion, whole or in pieces, as leniently as real servers need."""

import json
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, JsonValue, field_validator

from magnon_verl.core.chat.failures import NO_ROOM, ContextFull, PromptRefused
from magnon_verl.core.machinery.retries import Transient

_BROKEN_OFF = ("abort", "cancel", "error", "insufficient_system_resource")
"""How the finish reasons begin with which servers give up on a reply."""
_OUT_OF_TOKENS = ("length", "max_tokens", "model_length")


@dataclass(frozen=True)
class ChatReply:
    """What the model wrote."""

    text: str
    """Tool calls that the server took out of it are put back, as `<tool_call>` blocks."""
    reasoning: str = ""
    """What the server's reasoning parser took out of the text."""
    finish_reason: Literal["stop", "length"] = "stop"


class _Function(BaseModel):
    name: str | None = None
    arguments: JsonValue = None


class _ToolCall(BaseModel):
    index: int | None = None
    function: _Function = _Function()


class _Piece(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_ToolCall] | None = None

    @field_validator("content", "refusal", "reasoning_content", "reasoning", mode="before")
    @classmethod
    def _as_text(cls, text: object) -> object:
        if isinstance(text, list) and all(isinstance(part, dict) for part in text):
            text = "".join(str(part.get("text", "")) for part in text if part.get("type") == "text")
        return _encodable(text) if isinstance(text, str) else text


class _Choice(BaseModel):
    message: _Piece | None = None
    delta: _Piece | None = None
    finish_reason: str | None = None
    error: JsonValue = None


class _Completion(BaseModel):
    choices: list[_Choice]
    error: JsonValue = None


class ReplyReader:
    """Collects one reply. What is no answer of the model's raises `Transient`."""

    def __init__(self) -> None:
        self.content = ""
        self.finish_reason: str | None = None
        self._reasoning = ""
        self._calls: dict[int, tuple[str, str]] = {}
        self._has_message = False

    def add(self, data: str) -> None:
        """Take the JSON of a whole completion, or of one event of a stream."""
        try:
            completion = _Completion.model_validate(json.loads(data))
        except (ValueError, RecursionError):
            # A proxy's page may say "too long" of something else.
            if data.lstrip().startswith("{") and NO_ROOM.search(data[:300]):
                raise ContextFull(data[:300]) from None
            raise Transient(f"an answer that is no chat completion: {data[:300]}") from None
        for choice in completion.choices[:1]:
            if error := choice.error or completion.error:
                raise Transient(f"a reply that holds an error: {str(error)[:300]}")
            if choice.finish_reason:
                self.finish_reason = choice.finish_reason.lower()
            if piece := choice.message or choice.delta:
                self._add_piece(piece)

    def reply(self) -> ChatReply:
        """The reply so far."""
        if self.finish_reason and self.finish_reason.startswith(_BROKEN_OFF):
            raise Transient(f"a reply that ended with `{self.finish_reason}`")
        if self.finish_reason == "content_filter":
            raise PromptRefused("The server's content filter withheld the reply.", "content_filter")
        if not self._has_message:
            raise Transient("a reply with no choices, or with no message")
        if self.finish_reason == "tool_calls" and not self._calls:
            raise Transient("a reply that ended with `tool_calls`, and held none")
        calls = [_as_written(*call) for call in self._calls.values()]
        text = "\n".join(filter(None, (self.content, *calls)))
        if not (text or self._reasoning or self.finish_reason):
            raise Transient("a reply with neither text nor a finish reason")
        cut_short = self.finish_reason in _OUT_OF_TOKENS
        return ChatReply(text, self._reasoning, "length" if cut_short else "stop")

    def _add_piece(self, piece: _Piece) -> None:
        self._has_message = True
        self.content += piece.content or piece.refusal or ""
        self._reasoning += piece.reasoning_content or piece.reasoning or ""
        for place, call in enumerate(piece.tool_calls or ()):
            index = place if call.index is None else call.index
            name, arguments = self._calls.get(index, ("", ""))
            more = call.function.arguments or ""
            arguments += more if isinstance(more, str) else json.dumps(more, ensure_ascii=False)
            self._calls[index] = name or call.function.name or "", arguments


def _as_written(name: str, arguments: str) -> str:
    call = f'{{"name": {json.dumps(name)}, "arguments": {arguments or "{}"}}}'
    return _encodable(f"<tool_call>\n{call}\n</tool_call>")


def _encodable(text: str) -> str:
    """A model can write half of a surrogate pair, which is no fault of the server."""
    return text.encode(errors="replace").decode()
