"""Single requests to a chat server, through the `openai` client. Nothing here retries."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import aiohttp
import httpx
import httpx2
import openai
from pydantic import BaseModel, Field, JsonValue, ValidationError

from magnon_verl.core.chat.failures import failure_for
from magnon_verl.core.chat.replies import ChatReply, ReplyReader
from magnon_verl.core.machinery.retries import Transient
from magnon_verl.core.protocol.errors import InputError

# While a reply is read, its transport's errors come through. openai 2 is on httpx, and 3 on httpx2.
_LOST_CONNECTION = (
    openai.APIConnectionError,
    aiohttp.ClientError,
    httpx.RequestError,
    httpx2.RequestError,
)


class _Model(BaseModel):
    id: str


class _Models(BaseModel):
    data: list[_Model] = Field(min_length=1)


class Connection:
    """Raises `Transient`, `PromptRefused` or `InputError`, and none of `openai`'s exceptions."""

    def __init__(self, base_url: str, api_key: str | None, timeout_s: float) -> None:
        url = _parse(base_url)
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise InputError("The chat server's key must be one line of ASCII text.")
        self.address = str(url.copy_with(userinfo=b""))
        """The URL, without any password."""
        self._headers = {} if api_key else {"Authorization": openai.omit}
        self._client = openai.AsyncOpenAI(
            base_url=self.address,
            api_key=api_key or "none",
            max_retries=0,
            timeout=openai.Timeout(timeout_s, connect=10, pool=None),
            # The default transport looks at every open connection for each request.
            http_client=openai.DefaultAioHttpClient(
                limits=httpx2.Limits(max_connections=0),  # no limit
                auth=(url.username, url.password) if url.userinfo else None,
            ),
        )

    async def models(self) -> list[str]:
        """The names of the models that are served."""
        with self._translating_failures():
            response = await self._client.models.with_raw_response.list(extra_headers=self._headers)
        try:
            return [model.id for model in _Models.model_validate_json(response.content).data]
        except ValidationError:
            raise InputError(f"{self.address} lists no models. Name the one to use.") from None

    async def complete(
        self, body: Mapping[str, JsonValue], until: Callable[[str], bool] | None
    ) -> ChatReply:
        """Post one request, and read its reply to the end, or until the text satisfies `until`."""
        reader = ReplyReader()
        with self._translating_failures():
            # The body is sent and read as it is: `openai`'s types take any JSON for a completion.
            async with self._client.chat.completions.with_streaming_response.create(
                model="", messages=(), extra_body=body, extra_headers=self._headers
            ) as opened:
                response = opened.http_response
                if "text/event-stream" in response.headers.get("content-type", ""):
                    await _read_stream(response, reader, until)
                else:
                    reader.add((await response.aread()).decode(errors="replace"))
        return reader.reply()

    async def close(self) -> None:
        """Close every connection."""
        await self._client.close()

    @contextmanager
    def _translating_failures(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            reply = error.response
            raise failure_for(self.address, reply.status_code, reply.headers, reply.text) from None
        except _LOST_CONNECTION as error:
            cause = error.__cause__ or error
            raise Transient(f"a connection that failed: {cause or type(cause).__name__}") from None


async def _read_stream(
    response: httpx2.Response, reader: ReplyReader, until: Callable[[str], bool] | None
) -> None:
    async for event in httpx2.EventSource(response, max_event_size=None):
        if event.data.strip() == "[DONE]":
            return
        if event.data:
            reader.add(event.data)
        if until and reader.content and until(reader.content):
            return
    if reader.finish_reason is None:
        raise Transient("a stream that broke off")


def _parse(base_url: str) -> httpx2.URL:
    try:
        url = httpx2.URL(base_url)
    except httpx2.InvalidURL as error:
        raise InputError(f"The chat server's URL is not valid: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("The chat server's URL must look like http://HOST:PORT/v1.")
    return url.copy_with(path="/v1") if url.path == "/" else url
