"""The CPU time of a `volterra.cocotb` answer through each bridge, beside `score`.

It runs in the environment of `python tests/peers/install.py verifiers`. Every answer is distinct
and correct, the cache is off, and each contender has one warm worker. They take turns.
"""

import asyncio
import os
import re
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from importlib.util import find_spec
from itertools import count, islice
from pathlib import Path

if not find_spec("verifiers"):
    python = Path(__file__).resolve().parents[1] / ".nox" / "verifiers" / "bin" / "python"
    os.execv(python, [python, *sys.argv])

import psutil
import verifiers.v1 as vf
from _tables import publish
from aiohttp import ClientSession, test_utils, web

from magnon_verl.core import TaskRow
from magnon_verl.core.bridges.nemo_gym import to_nemo_gym
from magnon_verl.core.bridges.samples import score_rows
from magnon_verl.core.bridges.scorers import shared_scorer
from magnon_verl.core.bridges.trl import TrlReward
from magnon_verl.core.bridges.verifiers import RowData, RowTask, ScoringConfig
from magnon_verl.core.bridges.verl import compute_score
from magnon_verl.core.machinery.readers.verl_rows import to_verl

ANSWERS, ROUNDS = 32, 7
INPUTS = Path(__file__).with_name("volterra_counter")
DESIGN = (INPUTS / "counter.sv").read_text()
TEXTS = (f"```verilog\n{DESIGN.replace('ANSWER = 0', f'ANSWER = {n}')}```" for n in count())
TASK = {"top": "counter", "tests": (INPUTS / "counter_tests.py").read_text()}
ROW = TaskRow(id="counter", reward="volterra.cocotb", prompt="Write a counter.", task=TASK)
OPTIONS = {"router_url": None, "workers": 1, "timeout_s": None, "settings": None, "cache": False}
VF_TASK = RowTask(RowData(row=ROW, prompt=ROW.prompt), ScoringConfig(**OPTIONS))


def cpu_s(root):
    """Of a process and all under it, living or reaped."""
    return sum(sum(each.cpu_times()[:4]) for each in (root, *root.children(recursive=True)))


async def score(texts):
    rows = ({"reward": ROW.reward, "task": TASK, "response": text} for text in texts)
    return [verdict.score for verdict in score_rows(shared_scorer(**OPTIONS), rows)]


async def trl(reward, texts):
    return reward(texts, task=[TASK] * len(texts))


async def verl(threads, texts):
    row = to_verl(ROW, 0)
    call = partial(compute_score, row["data_source"], extra_info=row["extra_info"], **OPTIONS)
    truths = [row["reward_model"]["ground_truth"]] * len(texts)
    return [result["score"] for result in threads.map(call, texts, truths)]


async def nemo_gym(session, texts):
    async def rollout(text):
        row = to_nemo_gym(ROW)
        await (await session.post("/seed_session", json=row)).read()
        response = {"output": [{"content": [{"type": "output_text", "text": text}]}]}
        reply = await session.post("/verify", json=row | {"response": response})
        return (await reply.json())["reward"]

    return await asyncio.gather(*map(rollout, texts))


async def verifiers_scoring(finished, texts):
    async def rescore(text):
        last = finished.nodes[-1].model_copy(update={"message": vf.AssistantMessage(content=text)})
        trace = finished.model_copy(update={"nodes": [last], "rewards": {}, "info": {}})
        await VF_TASK.score(trace)
        return trace.reward

    return await asyncio.gather(*map(rescore, texts))


async def verifiers_rollouts(play, texts):
    episodes = await asyncio.gather(*(play() for _ in texts))
    return [episode.traces[0].reward for episode in episodes]


async def mock_completion(_):
    message = {"role": "assistant", "content": next(TEXTS)}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    about = {"id": "1", "object": "chat.completion", "created": 0, "model": "mock"}
    return web.json_response(about | {"choices": choices})


async def start_verifiers(stack):
    app = web.Application()
    app.router.add_post("/chat/completions", mock_completion)
    model = await stack.enter_async_context(test_utils.TestServer(app))
    env = vf.load_environment(vf.resolve_env_config({"taskset": {"id": "magnon-verl-tasks"}}))
    await stack.enter_async_context(env.serving())
    client = vf.EvalClientConfig(base_url=str(model.make_url("")))
    return partial(env.run_episode, VF_TASK, vf.ModelContext(model="mock", client=client))


def start_router(stack):
    program = Path(sys.executable).with_name("verl-reward-router")
    command = [program, "--port=0", "--workers=1", "--no-cache"]
    router = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(router.terminate)
    lines = (re.search(r"listening on (\S+)", line) for line in router.stderr)
    return psutil.Process(router.pid), next(filter(None, lines))[1]


async def main():
    async with AsyncExitStack() as stack:
        router, url = start_router(stack)
        session = await stack.enter_async_context(ClientSession(url))
        threads = stack.enter_context(ThreadPoolExecutor(8))
        play = await start_verifiers(stack)
        finished = (await play()).traces[0]
        me = psutil.Process()
        contenders = {
            "`score`": (me, score),
            "stock VeRL's `compute_score`, from 8 threads": (me, partial(verl, threads)),
            "`TrlReward`": (me, partial(trl, TrlReward(ROW.reward, **OPTIONS))),
            "NeMo Gym's two calls, in the router": (router, partial(nemo_gym, session)),
            "verifiers, scoring a trace": (me, partial(verifiers_scoring, finished)),
            "verifiers, a whole rollout with a mock model": (me, partial(verifiers_rollouts, play)),
        }
        used = {name: [] for name in contenders}
        for _ in range(1 + ROUNDS):
            for name, (process, run) in contenders.items():
                before = cpu_s(process)
                assert await run(list(islice(TEXTS, ANSWERS))) == [1] * ANSWERS, name
                used[name].append((cpu_s(process) - before) * 1000 / ANSWERS)
    # The first round starts the workers.
    medians = {name: statistics.median(ms[1:]) for name, ms in used.items()}
    rows = [(name, f"{ms:.1f}", f"{ms / medians['`score`']:.2f}") for name, ms in medians.items()]
    header = (f"for each answer, median of {ROUNDS} rounds of {ANSWERS}", "CPU ms", "over `score`")
    publish("bridges", header, rows)


if __name__ == "__main__":
    asyncio.run(main())
