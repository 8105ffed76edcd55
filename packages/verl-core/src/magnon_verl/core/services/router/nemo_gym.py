"""The routes that make the router a resources server for NeMo Gym."""

import json
from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel

from magnon_verl.core.bridges.nemo_gym import VerifyRequest, VerifyResult
from magnon_verl.core.protocol.rows import Sample
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.services.web import BEARER, REFUSALS


class Session(BaseModel):
    """NeMo Gym's name for a rollout's session. Its agents send none."""

    resources_session_id: str | None = None


def nemo_gym_routes(score: Callable[[Sample, Request], Awaitable[Verdict]]) -> APIRouter:
    """`/seed_session`, `/verify` and `/close_session`. `score` admits and scores one sample."""
    routes = APIRouter(tags=["NeMo Gym"], dependencies=[Depends(BEARER)], responses=REFUSALS)
    full = {"description": "The reward's queue is full. Send it again after `Retry-After`."}

    @routes.post("/seed_session", response_model=Session)
    @routes.post("/close_session", response_model=Session)
    async def acknowledge(session: Session) -> Response:
        """Agree to start or end a session. Nothing is kept: `/verify` carries the whole task."""
        reply = _json_reply(session.model_dump(exclude_none=True))
        # Gym's environment servers refuse a session that has no cookie.
        reply.set_cookie("magnon_verl_session", "stateless")
        return reply

    @routes.post("/verify", response_model=VerifyResult, responses={429: full})
    async def verify(body: VerifyRequest, request: Request) -> Response:
        """Score an exported row's `response`. The reply is the request, with the reward added."""
        verdict = body.server_fault or await score(body.sample, request)
        result = VerifyResult.of(verdict).model_dump(mode="json")
        return _json_reply(await request.json() | result)

    return routes


def _json_reply(content: object) -> Response:
    # Escaped to ASCII, because what is echoed may hold lone surrogates.
    return Response(json.dumps(content), media_type="application/json")
