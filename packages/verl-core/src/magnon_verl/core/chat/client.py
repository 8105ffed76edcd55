"""The chat client: retries, waits for a busy server, and finds the fields that it accepts."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

import tenacity
from pydantic import JsonValue

from magnon_verl.core.chat.dialect import NEUTRAL_SAMPLING, Dialect
from magnon_verl.core.chat.failures import ContextFull, PromptRefused
from magnon_verl.core.chat.replies import ChatReply
from magnon_verl.core.machinery.retries import Busy, Transient, advised_or_growing, failure_of
from magnon_verl.core.protocol.errors import InfrastructureError, InputError
from magnon_verl.core.protocol.rows import Message

log = logging.getLogger(__name__)

T = TypeVar("T")
Prompt = str | Sequence[Message]

_PROBE: dict[str, JsonValue] = {"messages": [{"role": "user", "content": "Hello."}]}
_PROBE_TOKENS = 16


class ChatClient:
    """A model on a chat server. Use it in one event loop, with `async with` or `close`.

    Args:
        base_url: Such as `http://localhost:8000/v1`.
        model: The model's name on the server. By default, the only one that it serves.
        api_key: The server's key, if it wants one.
        fields: More fields for every request, such as `temperature`. `top_k`, `min_p` and
            `repetition_penalty` are set to have no effect, unless they are given here.
        retries: How often a request is repeated after a lost connection, a 5xx status, or a reply
            that holds no answer.
        timeout_s: How long the server may stay silent in one request.
        patience_s: How long to wait for a server that answers every request with status 429.
    """

    def __init__(
        self,
        base_url: str,
        model: str | None = None,
        *,
        api_key: str | None = None,
        fields: Mapping[str, JsonValue] | None = None,
        retries: int = 5,
        timeout_s: float = 600,
        patience_s: float = 900,
    ) -> None:
        from magnon_verl.core.chat.connection import Connection  # `openai` is slow to import

        self._connection = Connection(base_url, api_key, timeout_s)
        self._model = model
        self._fields = dict(fields or {})
        self._retries = retries
        self._patience_s = patience_s
        self._dialect = Dialect()
        self._dialect_is_known = False
        self._asking = asyncio.Lock()
        self._busy_since: float | None = None

    async def model(self) -> str:
        """The model's name. Raises `InputError` if none was given and the server has several."""
        if self._model is None:
            try:
                served = await self._retrying(self._connection.models)
            except PromptRefused as refusal:
                raise InputError(str(refusal)) from None
            if len(served) > 1:
                address = self._connection.address
                raise InputError(f"Name the model to use: {address} has {', '.join(served)}.")
            self._model = served[0]
        return self._model

    def sampling_in_force(self) -> dict[str, JsonValue] | None:
        """`top_k`, `min_p` and `repetition_penalty`, or None until the server has answered.

        A value of None means that the server refused the field, and so applies its own default.
        """
        if not self._dialect_is_known:
            return None
        sent = self._dialect.fields(None) | self._fields
        return {name: sent.get(name) for name in NEUTRAL_SAMPLING}

    async def complete(
        self,
        prompt: Prompt,
        *,
        max_tokens: int = 1024,
        seed: int | None = None,
        prefill: str = "",
        until: Callable[[str], bool] | None = None,
    ) -> ChatReply:
        """The model's reply.

        Args:
            prompt: One user message, or a chat.
            max_tokens: The longest reply. It is shorter where the context has no room for that.
            seed: For the server's sampling.
            prefill: Text that the reply continues. Some servers repeat it, and others do not.
            until: Given the text so far, whether to stop. The reply is then streamed.

        Raises:
            PromptRefused: The server refuses this prompt, and takes others. It is `ContextFull`
                for a prompt that is too long.
            InfrastructureError: The server stayed out of order through every retry.
            InputError: No request can work, as with a wrong key, model or field.
        """
        chat = [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt
        messages: list[JsonValue] = [message.model_dump() for message in chat]
        request: dict[str, JsonValue] = {"messages": messages, "stream": until is not None}
        if seed is not None:
            request["seed"] = seed
        if prefill:
            messages.append({"role": "assistant", "content": prefill})
            request |= {"continue_final_message": True, "add_generation_prompt": False}
        try:
            return await self._in_any_dialect(request, max_tokens, until)
        except ContextFull:
            # With no limit, a server uses the room that is left, which is less than we asked for.
            return await self._in_any_dialect(request, None, until)

    async def close(self) -> None:
        """Close the connections."""
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _in_any_dialect(
        self,
        request: Mapping[str, JsonValue],
        max_tokens: int | None,
        until: Callable[[str], bool] | None,
    ) -> ChatReply:
        dialect = self._dialect
        try:
            return await self._send(dialect, request, max_tokens, until)
        except ContextFull:
            raise
        except PromptRefused:
            async with self._asking:
                # If the server is failing by now, the refusal is all that we know.
                with suppress(InfrastructureError):
                    await self._find_dialect()
            if self._dialect == dialect:
                raise
        return await self._send(self._dialect, request, max_tokens, until)

    async def _find_dialect(self) -> None:
        """Tell a refused prompt from refused fields, with a prompt that any server takes."""
        dialect = self._dialect
        while not self._dialect_is_known:
            try:
                await self._send(dialect, _PROBE | {"stream": False}, _PROBE_TOKENS, None)
            except PromptRefused as refusal:
                another = dialect.after(str(refusal))
                if another is None:
                    raise InputError(str(refusal)) from None
                dialect = another

    async def _send(
        self,
        dialect: Dialect,
        request: Mapping[str, JsonValue],
        max_tokens: int | None,
        until: Callable[[str], bool] | None,
    ) -> ChatReply:
        body = {"model": await self.model(), **dialect.fields(max_tokens), **request}
        reply = await self._retrying(partial(self._connection.complete, body | self._fields, until))
        if not self._dialect_is_known:
            self._dialect, self._dialect_is_known = dialect, True
        return reply

    async def _retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        # Waiting for a busy server is the inner loop, so that it uses up no retries.
        waiting = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Busy),
            wait=advised_or_growing,
            stop=self._out_of_patience,
            retry_error_callback=self._give_up,
        )
        repeating = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Transient),
            wait=advised_or_growing,
            stop=tenacity.stop_after_attempt(self._retries + 1),
            before_sleep=tenacity.before_sleep_log(log, logging.INFO),
            retry_error_callback=self._give_up,
        )
        result: T = await repeating.wraps(waiting.wraps(attempt))()
        self._busy_since = None
        return result

    def _out_of_patience(self, state: tenacity.RetryCallState) -> bool:
        """The clock is shared, and any reply resets it: a slow queue is no reason to give up."""
        now = time.monotonic()
        if self._busy_since is None:
            self._busy_since = now
            log.info("Waiting for %s, which is busy.", self._connection.address)
        return now + state.upcoming_sleep - self._busy_since > self._patience_s

    def _give_up(self, state: tenacity.RetryCallState) -> None:
        failure = failure_of(state)
        how = f"failed {state.attempt_number} times"
        if isinstance(failure, Busy):
            how = f"is busy for longer than {self._patience_s:g} s"
        message = f"{self._connection.address} {how}, last with {failure}"
        raise InfrastructureError(message, "model_server")


def ask(
    base_url: str,
    prompts: Sequence[Prompt],
    *,
    model: str | None = None,
    api_key: str | None = None,
    temperature: float = 0.0,
    max_tokens: int = 1024,
    seed: int | None = None,
    concurrency: int = 16,
) -> list[ChatReply | PromptRefused]:
    """For each prompt, in order, the model's reply or the server's refusal of that prompt.

    `concurrency` requests are open at a time. The other arguments are those of `ChatClient` and
    its `complete`. Raises `InfrastructureError` if the server stays out of order, and `InputError`
    if no request can work.
    """

    async def ask_all() -> list[ChatReply | PromptRefused]:
        places = asyncio.Semaphore(concurrency)

        async def ask_one(prompt: Prompt) -> ChatReply | PromptRefused:
            async with places:
                try:
                    return await client.complete(prompt, max_tokens=max_tokens, seed=seed)
                except PromptRefused as refusal:
                    return refusal

        fields = {"temperature": temperature}
        async with ChatClient(base_url, model, api_key=api_key, fields=fields) as client:
            await client.model()
            tasks = [asyncio.create_task(ask_one(prompt)) for prompt in prompts]
            try:
                return await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    return asyncio.run(ask_all())
