"""Runs in NeMo Gym's environment: calls a router with Gym's client, and checks with Gym's types."""

import asyncio
import json
import sys
from urllib.parse import urlsplit

from nemo_gym.base_resources_server import ResourcesSeedSessionResponse
from nemo_gym.config_types import BaseServerConfig
from nemo_gym.server_utils import ServerClient, get_global_aiohttp_client, raise_for_status
from omegaconf import OmegaConf
from responses_api_agents.simple_agent.app import SimpleAgentVerifyResponse


def response(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"id": "m", "type": "message", "role": "assistant", "status": "completed"}
    return {
        "id": "r",
        "created_at": 0,
        "model": "mock",
        "object": "response",
        "tools": [],
        "parallel_tool_calls": False,
        "tool_choice": "auto",
        "output": [message | {"content": [part]}],
    }


async def main(url, answered):
    address = {"host": url.hostname, "port": url.port}
    client = ServerClient(
        head_server_config=BaseServerConfig(**address),
        global_config_dict=OmegaConf.create({"router": {"resources_servers": {"it": address}}}),
    )

    async def post(path, body):
        reply = await client.post("router", path, json=body)
        await raise_for_status(reply)
        return await reply.json()

    replies = []
    for each in answered:
        session = {"resources_session_id": each["row"]["id"]}
        ResourcesSeedSessionResponse.model_validate(await post("/seed_session", session))
        reply = await post("/verify", each["row"] | {"response": response(each["text"])})
        replies.append(SimpleAgentVerifyResponse.model_validate(reply).model_dump(mode="json"))
        assert await post("/close_session", session) == session
    await get_global_aiohttp_client().close()
    print(json.dumps(replies))


# Gym reads the command line as its own settings.
asyncio.run(main(urlsplit(sys.argv.pop()), json.load(sys.stdin)))
