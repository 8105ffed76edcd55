"""What the tests against other trainers share: answers with known verdicts, and a mock model."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from magnon_verl.core import TaskRow
from magnon_verl.core.api import score

ROOT = Path(__file__).resolve().parents[2]
TOKEN = "a-token-for-these-tests-only"

COUNTER = ROOT / "benchmarks" / "volterra_counter"
DESIGN = f"```verilog\n{(COUNTER / 'counter.sv').read_text()}```"
BENCH = {"top": "counter", "tests": (COUNTER / "counter_tests.py").read_text()}
FOUR = {"reward": "envs.math", "task": {"answer": "4"}}
OWN = [
    FOUR | {"response": "So it is \\boxed{4}. ∎"},
    FOUR | {"response": "\\boxed{5}"},
    FOUR | {"response": ""},
    FOUR | {"response": "<think>Perhaps \\boxed{4}.</think>\nI give up."},
    FOUR | {"response": "<think>Not \\boxed{5}.</think>\n\\boxed{4}"},
    FOUR | {"reward": {"envs.math": 0.8, "format": 0.2}, "response": "```\n\\boxed{5}\n```"},
    FOUR | {"task": {}, "response": "The task is broken."},
    {"reward": "volterra.cocotb", "task": BENCH, "response": DESIGN},
    {"reward": "volterra.cocotb", "task": BENCH, "response": DESIGN.replace("8'd1;", "8'd2;")},
]


@pytest.fixture(scope="session")
def cases():
    """Samples, each with its id for a prompt. MAGNON_VERL_TEST_CASES names a folder of more."""
    folder = os.environ.get("MAGNON_VERL_TEST_CASES")
    files = sorted(Path(folder).glob("*.jsonl")) if folder else []
    more = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    whole = [row for row in [*OWN, *more] if {"reward", "task", "response"} <= row.keys()]
    return [
        {key: row[key] for key in ("reward", "task", "response")}
        | {"id": f"case-{number}", "prompt": f"case-{number}"}
        for number, row in enumerate(whole)
    ]


@pytest.fixture(scope="session")
def expected(cases):
    """The verdicts of `score`, by id."""
    verdicts = {verdict.id: verdict for verdict in score(cases)}
    assert {verdict.status for verdict in verdicts.values()} >= {"pass", "fail", "error"}
    return verdicts


@pytest.fixture
def task_file(cases, tmp_path):
    rows = (TaskRow(**{k: v for k, v in case.items() if k != "response"}) for case in cases)
    (tmp_path / "tasks.jsonl").write_text("".join(row.to_json() + "\n" for row in rows))
    return tmp_path / "tasks.jsonl"


@pytest.fixture
def router(service, monkeypatch):
    """A router that wants a token, and whose queue is soon full. Children know of both."""
    started = service("verl-reward-router", "--max-queue", 4, MAGNON_VERL_TOKEN=TOKEN)
    monkeypatch.setenv("MAGNON_VERL_TOKEN", TOKEN)
    monkeypatch.setenv("MAGNON_VERL_REWARD_ROUTER", started.url)
    return started


class Completions(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"object": "list", "data": [{"id": "mock", "object": "model"}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.chats.append(body["messages"])
        text = self.server.answer(body["messages"])
        if text is None:
            return self.reply(400, {"error": {"message": "This model's maximum context length"}})
        message = {"role": "assistant", "content": text}
        completion = {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": "mock",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        return self.reply(200, completion)

    def reply(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


class MockModel(ThreadingHTTPServer):
    request_queue_size = 512


@pytest.fixture
def model(cases):
    """A chat server. `answer` maps a chat to its reply, or to None for a context that is full."""
    responses = {case["prompt"]: case["response"] for case in cases}
    with MockModel(("127.0.0.1", 0), Completions) as server:
        server.url, server.chats = f"http://127.0.0.1:{server.server_port}/v1", []
        server.answer = lambda chat: responses[chat[-1]["content"]]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def peer(closed_network, tmp_path, monkeypatch):
    """Finds a peer's environment. What the peer keeps at home goes to the test's folder."""
    from magnon_verl.core.machinery.folders import cache_folder

    monkeypatch.setenv("MAGNON_VERL_CACHE", str(cache_folder()))
    monkeypatch.setenv("HOME", str(tmp_path))

    def find(name):
        folder = ROOT / ".nox" / name
        assert folder.is_dir(), f"Run `nox -s peers`, which installs {name}."
        return folder

    return find
