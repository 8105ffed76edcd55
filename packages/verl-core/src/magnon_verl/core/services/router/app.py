"""The router's routes."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache, partial

import prometheus_client as prometheus
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.readers import Record
from magnon_verl.core.machinery.readers.rows import row_fields
from magnon_verl.core.protocol.errors import InputError, MagnonError, PluginError, TaskError
from magnon_verl.core.protocol.rows import Sample
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.core.services.guard import Access
from magnon_verl.core.services.remote_settings import (
    MAX_TIMEOUT_S,
    SettingsByName,
    check_remote_settings,
)
from magnon_verl.core.services.router.admission import Admission, QueueFull
from magnon_verl.core.services.router.catalogue import Catalogue
from magnon_verl.core.services.router.nemo_gym import nemo_gym_routes
from magnon_verl.core.services.web import BEARER, REFUSALS, bad_field, base_app

MAX_BODY_BYTES = 16 * 2**20
MAX_BATCH = 10_000

_EXAMPLE: JsonValue = {"samples": [{"id": "1", "reward": "format", "response": "```\nx\n```"}]}


class ScoreRequest(BaseModel):
    """Rows as for `magnon-verl score`, and that command's options."""

    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [_EXAMPLE]})

    samples: list[Sample] = Field(max_length=MAX_BATCH)
    timeout_s: float | None = Field(default=None, gt=0, le=MAX_TIMEOUT_S)
    settings: dict[str, dict[str, JsonValue]] = {}
    cache: bool = True

    @field_validator("samples", mode="before")
    @classmethod
    def _in_any_layout(cls, rows: object) -> object:
        if not isinstance(rows, list) or len(rows) > MAX_BATCH:
            return rows
        try:
            return [
                row_fields(Record(f"samples.{place}", row), place) if isinstance(row, dict) else row
                for place, row in enumerate(rows)
            ]
        except (PluginError, RecursionError) as error:
            raise ValueError(str(error)) from None


class ScoreReply(BaseModel):
    """A verdict for each sample, in order."""

    verdicts: list[Verdict]


def router_app(
    scorer: Scorer,
    catalogue: Catalogue,
    *,
    access: Access,
    settings: SettingsByName,
    queue_limit: int,
    fault: Callable[[], str | None] | None = None,
) -> FastAPI:
    """The router, on a scorer that was built with the operator's `settings`."""
    metrics = prometheus.CollectorRegistry()
    app = base_app("The reward router", access, MAX_BODY_BYTES, metrics, fault)
    desk = _Desk(scorer, settings, Admission(queue_limit), metrics)
    for name in catalogue.versions():
        desk.watch(name)
    api = APIRouter(prefix="/api/v1", dependencies=[Depends(BEARER)], responses=REFUSALS)
    listing = catalogue.model_dump_json()
    full = {"description": "A reward's queue is full. Send the batch again after `Retry-After`."}

    async def verdicts(request: ScoreRequest, connection: Request) -> list[Verdict]:
        futures = await run_in_threadpool(desk.accept, request)
        return await _while_connected(futures, connection)

    async def verdict(sample: Sample, connection: Request) -> Verdict:
        return (await verdicts(ScoreRequest.model_construct(samples=[sample]), connection))[0]

    @api.post("/score", response_model=ScoreReply, responses={429: full})
    async def score(request: ScoreRequest, connection: Request) -> Response:
        """Score samples. A broken task gets an `error` verdict, and does not affect the rest."""
        reply = ScoreReply.model_construct(verdicts=await verdicts(request, connection))
        return Response(reply.model_dump_json(), media_type="application/json")

    @api.get("/rewards", response_model=Catalogue)
    async def rewards() -> Response:
        """The rewards and environments, with their versions and the schemas of their tasks."""
        return Response(listing, media_type="application/json")

    app.include_router(api)
    app.include_router(nemo_gym_routes(verdict))
    return app


async def _while_connected(futures: list[Future[Verdict]], connection: Request) -> list[Verdict]:
    """The verdicts. If the client leaves first, its samples that are still queued are dropped."""
    # The body has been read, so the only message left to come is that the client has gone.
    gone = asyncio.ensure_future(connection.receive())
    try:
        # Last first: by the time that it is done, most of the others are too.
        for future in reversed(futures):
            if not future.done():
                scored = asyncio.wrap_future(future)
                await asyncio.wait((scored, gone), return_when=asyncio.FIRST_COMPLETED)
                if not scored.done():
                    raise HTTPException(499, "The client has closed its connection.")
        return [future.result() for future in futures]
    finally:
        gone.cancel()
        for future in futures:
            future.cancel()


class _Desk:
    """Checks batches, hands them to the scorer, and keeps count."""

    def __init__(
        self,
        scorer: Scorer,
        settings: SettingsByName,
        admission: Admission,
        metrics: prometheus.CollectorRegistry,
    ) -> None:
        self._scorer = scorer
        self._settings = settings
        self._admission = admission
        self._variant = lru_cache(maxsize=64)(self._make_variant)
        self._verdicts = prometheus.Counter(
            "magnon_verl_verdicts", "Verdicts given.", ("reward", "status"), registry=metrics
        )
        self._dropped = prometheus.Counter(
            "magnon_verl_dropped_samples",
            "Samples whose client left.",
            ["reward"],
            registry=metrics,
        )
        self._queued = prometheus.Gauge(
            "magnon_verl_queued_samples", "Samples without a verdict.", ["reward"], registry=metrics
        )

    def watch(self, name: str) -> None:
        self._queued.labels(name).set_function(partial(self._admission.waiting, name))

    def accept(self, request: ScoreRequest) -> list[Future[Verdict]]:
        try:
            scorer = self._variant(request.timeout_s, json.dumps(request.settings), request.cache)
        except MagnonError as error:
            raise bad_field(["settings"], str(error)) from None
        lanes = list(_lanes(request.samples, scorer))
        try:
            self._admission.admit(Counter(lanes))
        except QueueFull as full:
            raise HTTPException(429, str(full), {"Retry-After": str(full.retry_after_s)}) from None
        futures: list[Future[Verdict]] = []
        try:
            for lane, sample in zip(lanes, request.samples, strict=True):
                futures.append(scorer.submit(sample))
                futures[-1].add_done_callback(partial(self._count, lane))
        finally:
            for lane in lanes[len(futures) :]:
                self._admission.release(lane)
        return futures

    def _make_variant(self, timeout_s: float | None, settings_json: str, cache: bool) -> Scorer:
        settings = json.loads(settings_json)
        check_remote_settings(settings, self._settings)
        return self._scorer.variant(timeout_s=timeout_s, settings=settings, cache=cache)

    def _count(self, lane: str, future: Future[Verdict]) -> None:
        self._admission.release(lane)
        if future.cancelled():
            self._dropped.labels(lane).inc()
        else:
            self._verdicts.labels(lane, future.result().status).inc()


def _lanes(samples: list[Sample], scorer: Scorer) -> Iterator[str]:
    """The reward or environment that leads each sample. Raises a 422 for one that is unknown."""
    known: dict[str, str] = {}
    for place, sample in enumerate(samples):
        if (judge := repr((sample.reward, sample.env))) not in known:
            weights = sample.weights
            try:
                # A broken task or plugin is a result, and gets its `error` verdict.
                with suppress(TaskError, PluginError):
                    for name in weights:
                        registry.entry_point("rewards", name)
                    scorer.plan(sample)
            except InputError as error:
                field = "reward" if sample.env is None else "env"
                raise bad_field(["samples", place, field], str(error)) from None
            known[judge] = (
                max(weights, key=weights.__getitem__)
                if sample.env is None
                else registry.env_name(sample.env)
            )
        yield known[judge]
