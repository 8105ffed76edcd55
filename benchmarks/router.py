"""The reward router beside scoring in process, and its memory under 64 clients.

Clients and router share this machine's cores. The cache is off, and every answer is distinct.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import httpx
import psutil
from _tables import publish

from magnon_verl.core import Sample
from magnon_verl.core.scoring.router_client import RouterClient
from magnon_verl.core.scoring.scorer import Scorer

INPUTS = Path(__file__).with_name("volterra_counter")
DESIGN = (INPUTS / "counter.sv").read_text()
TASK = {"top": "counter", "tests": (INPUTS / "counter_tests.py").read_text()}
NUMBERS = count()
CLIENTS = 64


def rows(reward, size):
    task = TASK if reward == "volterra.cocotb" else {}
    designs = (DESIGN.replace("ANSWER = 0", f"ANSWER = {next(NUMBERS)}") for _ in range(size))
    return [
        {"id": str(place), "reward": reward, "task": task, "response": f"```verilog\n{text}```"}
        for place, text in enumerate(designs)
    ]


@contextmanager
def running_router():
    program = Path(sys.executable).with_name("verl-reward-router")
    command = [program, "--port=0", "--workers=2", "--no-cache"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as router:
        try:
            yield router, re.search(r"http://\S+", router.stderr.readline())[0]
        finally:
            router.terminate()


def per_second(scorer, reward, size):
    samples = [Sample(**row) for row in rows(reward, size)]
    started = time.perf_counter()
    assert all(verdict.status == "pass" for verdict in scorer.score_all(samples))
    return size / (time.perf_counter() - started)


def throughput(url, rounds, show):
    table = []
    with Scorer(workers=2, cache=False) as here, RouterClient(url) as remote:
        for reward, size, target in (
            ("format", 5000, "2,000 a second"),
            ("volterra.cocotb", 160, "ratio of 0.9"),
        ):
            pairs = [
                [per_second(scorer, reward, size) for scorer in (here, remote)]
                for _ in range(1 + rounds)
            ][1:]
            local, routed = (statistics.median(rates) for rates in zip(*pairs, strict=True))
            ratio = statistics.median(second / first for first, second in pairs)
            table.append((f"`{reward}`", f"{local:,.0f}", f"{routed:,.0f}", f"{ratio:.2f}", target))
    header = ("samples a second", "in process", "through the router", "ratio", "target")
    show("router", header, table)


def memory(router, url, waves, show):
    def send(client):
        batch = json.dumps({"samples": rows("format", 63) + rows("volterra.cocotb", 1)})
        for body in (batch, *[json.dumps({"samples": rows("format", 64)})] * 7):
            reply = client.post("/api/v1/score", content=body)
            assert reply.content.count(b'"pass"') == 64, reply.text

    options = {"headers": {"Content-Type": "application/json"}, "timeout": 600, "verify": False}
    clients = [httpx.Client(base_url=url, trust_env=False, **options) for _ in range(CLIENTS)]
    wave, table = CLIENTS * 8 * 64, []
    with ThreadPoolExecutor(CLIENTS) as threads:
        for done in range(1, waves + 1):
            started = time.perf_counter()
            list(threads.map(send, clients))
            rate, resident = wave / (time.perf_counter() - started), router.memory_info().rss
            table.append((f"{done * wave:,}", f"{rate:,.0f}", f"{resident / 2**20:.1f}"))
    header = (f"samples from {CLIENTS} clients", "samples a second", "router's resident MiB")
    show("router-memory", header, table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run")
    quick = parser.parse_args().quick
    show = print if quick else publish
    with running_router() as (process, address):
        throughput(address, 1 if quick else 5, show)
        memory(process, address, 1 if quick else 6, show)
