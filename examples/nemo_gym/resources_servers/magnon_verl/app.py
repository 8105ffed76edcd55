"""Connects NeMo Gym to a magnon-verl reward router.

Gym starts each of its servers itself, sends no token and does not retry a 429. This server hands
`/verify` on to the router, with the token, and waits when the router's queue is full.
"""

import asyncio
import os

from nemo_gym.base_resources_server import (
    BaseResourcesServerConfig,
    BaseVerifyRequest,
    BaseVerifyResponse,
    ReverifyMode,
    SimpleResourcesServer,
)
from nemo_gym.server_utils import get_response_json, raise_for_status, request
from pydantic import ConfigDict

CONNECTION_ATTEMPTS = 120  # a minute, in which a router can restart


class RouterConfig(BaseResourcesServerConfig):
    REVERIFY_MODE = ReverifyMode.STATELESS

    router_url: str


class VerifyRequest(BaseVerifyRequest):
    model_config = ConfigDict(extra="allow")


class VerifyResponse(BaseVerifyResponse):
    model_config = ConfigDict(extra="allow")


class RouterRelay(SimpleResourcesServer):
    ray_enabled = False
    config: RouterConfig

    async def verify(self, body: VerifyRequest) -> VerifyResponse:
        token = os.environ.get("MAGNON_VERL_TOKEN")
        while True:
            reply = await request(
                "POST",
                f"{self.config.router_url.rstrip('/')}/verify",
                json=body.model_dump(mode="json"),
                headers={"Authorization": f"Bearer {token}"} if token else {},
                _max_connection_retries=CONNECTION_ATTEMPTS,
            )
            if reply.status != 429:
                await raise_for_status(reply)
                return VerifyResponse.model_validate(await get_response_json(reply))
            reply.release()
            await asyncio.sleep(float(reply.headers["Retry-After"]))


if __name__ == "__main__":
    RouterRelay.run_webserver()
