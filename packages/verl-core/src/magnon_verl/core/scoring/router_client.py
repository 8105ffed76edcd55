"""Scores samples on a reward router, in batches and with retries."""

import json
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
import tenacity
from pydantic import BaseModel, JsonValue

from magnon_verl.core.machinery.retries import (
    Busy,
    Transient,
    advised_or_growing,
    failure_of,
    retry_after_s,
)
from magnon_verl.core.protocol.errors import InfrastructureError, InputError
from magnon_verl.core.protocol.rows import Sample, TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.backend import ScoringBackend, oversized

TOKEN_VARIABLE = "MAGNON_VERL_TOKEN"

_BATCH_SAMPLES = 64
_BATCH_BYTES = 2**22
_CONNECTIONS = 8
_GATHER_S = 0.002
# A batch may rightly take an hour, so a host that has vanished is found by probing it.
_KEEP_ALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
)
_SENT_FIELDS = {"id", "reward", "env", "prompt", "task", "response"}


class _Reply(BaseModel):
    verdicts: list[Verdict]


class _Refused(InfrastructureError):
    """The router answered, and would answer the same again."""

    def __init__(self, response: httpx.Response) -> None:
        super().__init__(refusal("The reward router", response), "router_refused")
        self.about_content = response.status_code in (413, 422)


@dataclass
class _Waiting:
    id: str
    body: bytes
    future: Future[Verdict] = field(default_factory=Future)


def service_token() -> str | None:
    """The secret in the environment. One that came from a file often ends in a line break."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token.isprintable():
        raise InputError(f"{TOKEN_VARIABLE} must be one line of text.")
    return token or None


def refusal(service: str, response: httpx.Response) -> str:
    """What a service's bad reply says, in words."""
    try:
        detail = response.json()["detail"]
        if not isinstance(detail, str):
            detail = "; ".join(f"{'.'.join(map(str, d['loc'][1:]))}: {d['msg']}" for d in detail)
    except (ValueError, KeyError, TypeError):
        detail = response.text[:500]
    if response.status_code == 401:
        detail = f"Set {TOKEN_VARIABLE} to its token."
    elif response.status_code == 404 and detail == "Not Found":
        detail = f"There is no {response.url.path}. Check the port, and give the address no path."
    return f"{service} answered {response.status_code}. {detail}"


def service_client(url: str, timeout: httpx.Timeout) -> httpx.Client:
    """A client for one of our services, with the token from the environment."""
    if not url.startswith(("http://", "https://")):
        raise InputError(f"{url!r} is not an http:// or https:// address.")
    headers = {b"Content-Type": b"application/json"}
    if token := service_token():
        headers[b"Authorization"] = f"Bearer {token}".encode()
    try:
        # A transport of our own also keeps the environment's web proxy out of it.
        transport = httpx.HTTPTransport(socket_options=_KEEP_ALIVE)
        return httpx.Client(base_url=url, headers=headers, timeout=timeout, transport=transport)
    except httpx.InvalidURL as error:
        raise InputError(f"{url!r} is not a valid address: {error}") from None


class RouterClient(ScoringBackend):
    """Takes the options of `Scorer`. An outage longer than `patience_s` gives `error` verdicts."""

    window = 2 * _BATCH_SAMPLES * _CONNECTIONS

    def __init__(
        self,
        url: str,
        *,
        timeout_s: float | None = None,
        settings: Mapping[str, Mapping[str, JsonValue]] | None = None,
        cache: bool = True,
        patience_s: float = 30.0,
    ) -> None:
        self.url = url
        # The router holds each answer to a wall limit, so the reply to a batch always comes.
        self._http = service_client(url, httpx.Timeout(3600, connect=10))
        options = {"timeout_s": timeout_s, "settings": settings or {}, "cache": cache}
        self._opening = json.dumps(options)[:-1].encode() + b', "samples": ['
        self._patience_s = patience_s
        self._down_since: float | None = None
        self._vetted: set[str] = set()
        self._queue: deque[_Waiting] = deque()
        self._arrived = threading.Condition()
        self._gathering = threading.Lock()
        self._closed = threading.Event()
        for _ in range(_CONNECTIONS):
            threading.Thread(target=self._send_batches, daemon=True).start()

    def submit(self, sample: Sample) -> Future[Verdict]:
        fields = _SENT_FIELDS if sample.env else _SENT_FIELDS - {"prompt"}
        waiting = _Waiting(sample.id, sample.model_dump_json(include=fields).encode())
        if verdict := oversized(sample.response):
            _answer(waiting, verdict)
        elif self._closed.is_set():
            _answer(waiting, Verdict.error("cancelled", "The router client is closed."))
        else:
            with self._arrived:
                self._queue.append(waiting)
                self._arrived.notify()
        return waiting.future

    def versions(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """Raises `InputError` if the router lacks one, or would refuse this client's options."""
        try:
            listing = self._request("GET", "api/v1/rewards").json()
            served: dict[str, dict[str, str]] = {
                entry["name"]: entry["versions"]
                for entry in (*listing["environments"], *listing["rewards"])
            }
        except (ValueError, KeyError, TypeError):
            raise InfrastructureError(f"{self.url} is not a reward router.") from None
        wanted = list(names)
        if missing := [name for name in wanted if name not in served]:
            known = ", ".join(served)
            raise InputError(f"The router at {self.url} has no {missing[0]!r}. It has: {known}.")
        try:
            self._request("POST", "api/v1/score", content=self._opening + b"]}")
        except _Refused as error:
            if error.about_content:
                raise InputError(str(error)) from None
            raise
        return {name: served[name] for name in wanted}

    def vet(self, row: TaskRow) -> None:
        if not self._vetted.issuperset(names := row.weights or [""]):
            self._vetted.update(names)
            with suppress(InfrastructureError):  # an outage gets `error` verdicts
                self.versions(row.weights)

    def close(self) -> None:
        self._closed.set()
        with self._arrived:
            while self._queue:
                _answer(self._queue.popleft(), Verdict.error("cancelled", "The client was closed."))
            self._arrived.notify_all()
        self._http.close()

    def _send_batches(self) -> None:
        while not self._closed.is_set():
            if batch := self._gather():
                self._send(batch)

    def _gather(self) -> list[_Waiting]:
        with self._gathering:
            with self._arrived:
                self._arrived.wait_for(lambda: self._queue or self._closed.is_set())
            if len(self._queue) < _BATCH_SAMPLES:
                time.sleep(_GATHER_S)
            batch: list[_Waiting] = []
            size = 0
            with self._arrived:
                while self._queue and len(batch) < _BATCH_SAMPLES and size < _BATCH_BYTES:
                    waiting = self._queue.popleft()
                    if waiting.future.set_running_or_notify_cancel():
                        batch.append(waiting)
                        size += len(waiting.body)
            return batch

    def _send(self, batch: list[_Waiting]) -> None:
        body = self._opening + b",".join(waiting.body for waiting in batch) + b"]}"
        try:
            reply = self._request("POST", "api/v1/score", content=body)
            verdicts = _Reply.model_validate_json(reply.content).verdicts
            if [verdict.id for verdict in verdicts] != [waiting.id for waiting in batch]:
                raise InfrastructureError("The router's verdicts are for other samples.")
        except Exception as error:
            if isinstance(error, _Refused) and error.about_content and len(batch) > 1:
                # One bad sample must not cost the others their verdicts.
                self._send(batch[: len(batch) // 2])
                self._send(batch[len(batch) // 2 :])
                return
            reason = getattr(error, "reason", "router_unavailable")
            verdicts = [Verdict.error(reason, str(error))] * len(batch)
        for waiting, verdict in zip(batch, verdicts, strict=True):
            _answer(waiting, verdict)

    def _request(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            wait=lambda state: min(advised_or_growing(state), _longest_pause_s(state)),
            stop=self._down_too_long,
            sleep=self._pause,
            reraise=True,
        )
        try:
            return retrying(self._request_once, method, path, **arguments)
        except Transient as cause:
            message = f"The reward router at {self.url} is not answering: {cause}."
            raise InfrastructureError(message, "router_unavailable") from None

    def _request_once(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **arguments)
        except httpx.HTTPError as error:
            raise Transient(str(error) or type(error).__name__) from None
        if response.is_server_error:
            raise Transient(f"status {response.status_code}")
        self._down_since = None
        if response.status_code == 429:
            raise Busy("a full queue", retry_after_s(response.headers))
        if not response.is_success:
            raise _Refused(response)
        return response

    def _down_too_long(self, state: tenacity.RetryCallState) -> bool:
        if isinstance(failure_of(state), Busy):
            return False  # a full queue is no outage: wait for as long as it takes
        # Shared by all batches, so a long outage is waited out once, not by each.
        down_since = self._down_since = self._down_since or time.monotonic()
        return state.attempt_number > 1 and time.monotonic() - down_since > self._patience_s

    def _pause(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise InfrastructureError("The router client is closed.", "cancelled")


def _longest_pause_s(state: tenacity.RetryCallState) -> float:
    return 45 if isinstance(failure_of(state), Busy) else 5


def _answer(waiting: _Waiting, verdict: Verdict) -> None:
    with suppress(InvalidStateError):  # its caller has cancelled it
        waiting.future.set_result(verdict.model_copy(update={"id": waiting.id}))
