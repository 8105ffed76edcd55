"""A model behind an OpenAI-compatible chat API, such as vLLM's."""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random, uniform
from typing import Self, TypeVar

import httpx
from pydantic import BaseModel, Field, JsonValue, ValidationError, field_validator

from magnon_verl.core.episodes.chat import Turn, TurnForm
from magnon_verl.core.evaluation.policy import Sampling
from magnon_verl.core.protocol.errors import InfrastructureError, InputError
from magnon_verl.core.protocol.rows import Message

log = logging.getLogger(__name__)

T = TypeVar("T")

_NO_ROOM = re.compile(r"context[ _](length|size|window)|max(imum)?[ _]model[ _]len|too long", re.I)
_MAX_PAUSE_S = 60


class _Text(BaseModel):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _as_text(cls, text: object) -> object:
        if isinstance(text, list) and all(isinstance(part, dict) for part in text):
            text = "".join(str(part.get("text", "")) for part in text if part.get("type") == "text")
        # A model can write half of a surrogate pair, which is no fault of the server.
        return text.encode(errors="replace").decode() if isinstance(text, str) else text


class _Choice(BaseModel):
    message: _Text | None = None
    delta: _Text | None = None
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice]


class _Model(BaseModel):
    id: str


class _Models(BaseModel):
    data: list[_Model] = Field(min_length=1)


class _Transient(Exception):
    def __init__(self, message: str, pause_s: float = 0) -> None:
        super().__init__(message)
        self.pause_s = pause_s


class _NoRoom(Exception):
    pass


class ServerPolicy:
    """Samples turns from a server. Overload and lost connections are retried, with pauses."""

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
        try:
            url = httpx.URL(base_url)
        except httpx.InvalidURL as error:
            raise InputError(f"--base-url: {error}") from None
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError("--base-url must look like http://HOST:PORT/v1.")
        url = url.copy_with(path="/v1") if url.path == "/" else url
        self._shown = str(url.copy_with(userinfo=b""))
        self._client = httpx.AsyncClient(
            base_url=url,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            timeout=httpx.Timeout(timeout_s, connect=10, pool=None),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
        )
        self._model, self._sampling, self._retries = model, sampling, retries
        self._extra_body = dict(extra_body or {})

    async def identify(self) -> str:
        if self._model is None:
            served = await self._retrying(self._served_models)
            if len(served) > 1:
                raise InputError(f"Choose with --model: {self._shown} has {', '.join(served)}.")
            self._model = served[0]
        return self._model

    def open(self, messages: Sequence[Message], seed: int) -> "ServerChat":
        return ServerChat(self, tuple(messages), Random(seed))

    async def close(self) -> None:
        await self._client.aclose()

    async def complete(self, messages: Sequence[Message], form: TurnForm, seed: int) -> Turn | None:
        """One turn, or None if the chat no longer fits the model's context."""
        chat: list[JsonValue] = [message.model_dump() for message in messages]
        body: dict[str, JsonValue] = {
            "model": self._model,
            "messages": chat,
            "temperature": self._sampling.temperature,
            "top_p": self._sampling.top_p,
            "max_tokens": form.max_tokens or self._sampling.max_tokens,
            "seed": seed,
            # Servers drop a stop string without saying which they met, so we watch for them here.
            "stream": bool(form.stops),
        }
        if form.prefill:
            chat.append({"role": "assistant", "content": form.prefill})
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        try:
            return await self._retrying(lambda: self._request(body | self._extra_body, form))
        except _NoRoom:
            return None

    async def _retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        for tries in range(self._retries + 1):
            try:
                return await attempt()
            except _Transient as error:
                problem, pause_s = str(error), error.pause_s
            except httpx.RequestError as error:
                problem, pause_s = f"{type(error).__name__}: {error}", 0
            if tries < self._retries:
                log.info("Asking %s again after: %s", self._shown, problem)
                await asyncio.sleep(min(pause_s or uniform(0.25, 0.5) * 2**tries, _MAX_PAUSE_S))
        raise InfrastructureError(
            f"{self._shown} failed {self._retries + 1} times, last with {problem}", "model_server"
        )

    async def _served_models(self) -> list[str]:
        response = await self._client.get("models")
        await self._check(response)
        try:
            return [model.id for model in _Models.model_validate_json(response.content).data]
        except ValidationError:
            raise InputError(f"{self._shown} lists no models. Name one with --model.") from None

    async def _request(self, body: Mapping[str, JsonValue], form: TurnForm) -> Turn:
        async with self._client.stream("POST", "chat/completions", json=body) as response:
            await self._check(response)
            answer = _Answer(form)
            if "text/event-stream" not in response.headers.get("content-type", ""):
                answer.add(await response.aread())
                return answer.turn()
            unread = b""
            # Not `aiter_lines`: it also splits at U+2028, which JSON may hold unescaped.
            async for chunk in response.aiter_bytes():
                *lines, unread = (unread + chunk).split(b"\n")
                for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
                    if data == b"[DONE]":
                        return answer.turn()
                    answer.add(data)
                    if form.end_of(answer.generated) is not None:
                        return answer.turn()
            if answer.finish_reason is None:
                raise _Transient("a stream that broke off")
            return answer.turn()

    async def _check(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        await response.aread()
        status = response.status_code
        problem = f"status {status}: {response.text[:300].strip()}"
        if status == 413 or (status in (400, 422) and _NO_ROOM.search(response.text)):
            raise _NoRoom
        if status in (408, 409, 425, 429) or status >= 500:
            pause = response.headers.get("retry-after", "")
            raise _Transient(problem, float(pause) if pause.isdecimal() else 0)
        hint = ""
        if status in (401, 403):
            hint = " Put its key in the variable that --api-key-env names."
        elif "continue_final_message" in response.text:
            hint = " Tasks with a `prefill` need a server that can continue a turn, such as vLLM."
        raise InputError(f"{self._shown} refused the request with {problem}{hint}")


class _Answer:
    """A completion as it arrives, whole or in pieces."""

    def __init__(self, form: TurnForm) -> None:
        self._form, self._content, self._reasoning = form, "", ""
        self.finish_reason: str | None = None

    def add(self, data: bytes) -> None:
        try:
            choices = _Completion.model_validate(json.loads(data.decode(errors="replace"))).choices
        except (ValueError, RecursionError):
            if _NO_ROOM.search(text := data[:300].decode(errors="replace")):
                raise _NoRoom from None
            raise _Transient(f"an answer that is no chat completion: {text}") from None
        for choice in choices[:1]:
            piece = choice.message or choice.delta or _Text()
            self._content += piece.content or ""
            self._reasoning += piece.reasoning_content or piece.reasoning or ""
            self.finish_reason = choice.finish_reason or self.finish_reason

    @property
    def generated(self) -> str:
        # llama.cpp repeats the prefill, and vLLM does not.
        prefill = self._form.prefill
        return "" if prefill.startswith(self._content) else self._content.removeprefix(prefill)

    def turn(self) -> Turn:
        turn = self._form.complete(self.generated, self.finish_reason == "length")
        if self._reasoning:
            return replace(turn, text=f"<think>{self._reasoning}</think>{turn.text}")
        return turn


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
