"""The chat client, against a server on loopback that misbehaves on request."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from magnon_verl.core import InfrastructureError, InputError
from magnon_verl.core.chat import ChatClient, ChatReply, ContextFull, PromptRefused, ask
from magnon_verl.core.machinery.retries import retry_after_s

NEUTRAL = {"top_k": -1, "min_p": 0, "repetition_penalty": 1}
STREAM = {"Content-Type": "text/event-stream"}


def completion(content="Yes.", finish_reason="stop", **more):
    choice = {"message": {"content": content, **more}, "finish_reason": finish_reason}
    return 200, json.dumps({"choices": [choice]})


def events(*choices, done=True):
    lines = [json.dumps({"choices": [choice]}) for choice in choices] + ["[DONE]"] * done
    return 200, "".join(f"data: {line}\n\n" for line in lines), STREAM


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, json.dumps({"data": [{"id": "tiny"}]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.keys.append(self.headers["Authorization"])
        if reply := self.server.answer(body):
            self.send(*reply)

    def send(self, status, text, headers=None):
        self.send_response(status)
        for header in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.keys = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    """The client's pauses, which pass at once."""
    taken, sleep = [], asyncio.sleep

    async def note(seconds):
        taken.extend([seconds] * (seconds > 0))
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note)
    return taken


@pytest.fixture
def chat(server, pauses):
    """One reply, and the sampling that was in force, from a server that gives these answers."""

    def chat(*answers, until=None, **options):
        if answers:
            left = list(answers)
            server.answer = lambda _: left.pop(0) if len(left) > 1 else left[0]

        async def talk():
            async with ChatClient(server.url, **options) as client:
                return await client.complete("Well?", until=until), client.sampling_in_force()

        return asyncio.run(talk())

    return chat


@pytest.mark.parametrize(
    "broken",
    [
        (200, '{"choices": []}'),
        (200, '{"choices": [{"finish_reason": "stop"}]}'),
        (200, '{"error": {"message": "The engine is dead."}}'),
        (200, "<html>"),
        (200, '{"choi', {"Content-Length": "99"}),
        None,
        (502, ""),
        completion("Ye", "abort"),
        completion("Ye", "ABORTED"),
        completion("Ye", "canceled"),
        completion("", "error"),
        completion(None, None),
        (200, '{"choices": [{"message": {"content": "Ye"}}], "error": {"code": 502}}'),
        (200, '{"choices": [{"message": {"content": "Ye"}, "error": {"code": 502}}]}'),
        (200, "<html>The upstream server took too long."),
        completion(None, "tool_calls"),
        events(),
        events({"delta": {"content": "Ye"}}, done=False),
        events({"delta": {"content": "Ye"}}, {"delta": {}, "finish_reason": "abort"}),
    ],
    ids=str,
)
def test_what_is_no_answer_is_retried_and_then_an_error(chat, server, broken):
    assert chat(broken, broken, completion())[0] == ChatReply("Yes.")
    server.requests.clear()
    with pytest.raises(InfrastructureError, match="failed 3 times") as raised:
        chat(broken, retries=2)
    assert (raised.value.reason, len(server.requests)) == ("model_server", 3)


def test_an_empty_or_cut_reply_is_the_models_own(chat):
    assert chat(completion(""))[0] == ChatReply("")
    assert chat(completion(None, "length", reasoning="Hm"))[0] == ChatReply("", "Hm", "length")


def test_tool_calls_are_put_back_into_the_text(chat):
    written = 'So:\n<tool_call>\n{"name": "add", "arguments": {"a": 1}}\n</tool_call>'
    call = {"function": {"name": "add", "arguments": '{"a": 1}'}}
    assert chat(completion("So:", "tool_calls", tool_calls=[call]))[0].text == written
    parts = [{"name": "add"}, {"arguments": '{"a"'}, {"arguments": ": 1}"}]
    deltas = [{"delta": {"tool_calls": [{"index": 0, "function": part}]}} for part in parts]
    streamed = events({"delta": {"content": "So:"}}, *deltas, {"finish_reason": "tool_calls"})
    assert chat(streamed, until=lambda text: False)[0].text == written


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_waited_for_as_long_as_it_asks(chat, pauses, status):
    busy = (status, "", {"Retry-After": "7"})
    assert chat(*[busy] * 20, completion(), retries=1)[0].text == "Yes."
    assert len(pauses) == 20
    assert all(7 <= pause <= 10.5 for pause in pauses)


def test_a_busy_server_that_names_no_time_is_waited_for_too(chat, pauses):
    assert chat(*[(429, "")] * 12, completion())[0].text == "Yes."
    assert sum(pauses) > 120


def test_waiting_has_an_end(chat):
    with pytest.raises(InfrastructureError, match="busy for longer than 900 s"):
        chat((429, "", {"Retry-After": "86400"}))
    with pytest.raises(InputError, match="insufficient_quota"):
        chat((429, '{"error": {"code": "insufficient_quota"}}'))


def test_retry_after_is_a_number_or_a_date():
    date = formatdate(time.time() + 100, usegmt=True)
    assert retry_after_s({"retry-after": date}) == pytest.approx(100, abs=20)
    texts = ["1.5", "-3", "soon", "nan", ""]
    assert [retry_after_s({"retry-after": t}) for t in texts] == [1.5, 0, None, None, None]


def test_sampling_is_pinned_unless_the_caller_sets_it(chat, server):
    assert chat(completion())[1] == NEUTRAL
    assert server.requests[0].items() >= NEUTRAL.items()
    assert chat(completion(), fields={"top_k": 20})[1] == NEUTRAL | {"top_k": 20}


@pytest.mark.parametrize("says_which", [True, False])
@pytest.mark.parametrize("unknown", [["min_p"], [*NEUTRAL], ["max_tokens", *NEUTRAL]])
def test_fields_that_a_server_refuses_are_left_out_and_noted(chat, server, unknown, says_which):
    def answer(body):
        refused = [name for name in unknown if name in body]
        return (400, f"Unknown parameter {refused[0] * says_which}") if refused else completion()

    server.answer = answer
    reply, in_force = chat()
    last = server.requests[-1]
    assert (reply.text, last["messages"][0]["content"]) == ("Yes.", "Well?")
    assert last["max_completion_tokens" if "max_tokens" in unknown else "max_tokens"] == 1024
    assert in_force == {name: last.get(name) for name in NEUTRAL}
    assert in_force["top_k"] == (-1 if says_which and "top_k" not in unknown else None)


def test_a_refused_prompt_costs_only_itself_and_unpins_nothing(server):
    def answer(body):
        prompt = body["messages"][0]["content"]
        return (400, json.dumps(body)) if prompt == "bad" else completion(prompt)

    server.answer = answer
    refused, *others = ask(server.url, ["bad", "a", "b"], concurrency=1)
    assert isinstance(refused, PromptRefused)
    assert [reply.text for reply in others] == ["a", "b"]
    assert server.requests[-1].items() >= NEUTRAL.items()


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_server_that_refuses_every_prompt_is_bad_input(chat, status):
    with pytest.raises(InputError, match=f"status {status}: no"):
        chat((status, "no"))


def test_credit_that_runs_out_is_not_taken_for_a_refused_prompt(server):
    server.answer = lambda _: (402, "No credit.") if server.requests[1:] else completion()
    with pytest.raises(InputError, match="status 402: No credit"):
        ask(server.url, ["a", "b"], concurrency=1)


def test_a_shorter_reply_is_taken_where_the_longest_does_not_fit(chat, server):
    full = (400, "'max_tokens' or 'max_completion_tokens' is too large: the context length is 99")
    server.answer = lambda body: full if "max_tokens" in body else completion()
    assert chat()[0].text == "Yes."
    with pytest.raises(ContextFull):
        chat(full)


def test_only_the_key_that_was_given_is_sent(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-server")
    server.answer = lambda _: completion()
    ask(server.url, ["a"])
    ask(server.url, ["a"], api_key="made-up")
    ask(server.url.replace("//", "//me:pw@"), ["a"])
    assert server.keys == [None, "Bearer made-up", "Basic bWU6cHc="]


def test_more_than_a_hundred_requests_can_be_open_at_once(server):
    server.socket.listen(256)
    everyone = threading.Barrier(130, timeout=60)
    server.answer = lambda _: (everyone.wait(), completion())[1]
    assert ask(server.url, ["a"] * 130, concurrency=130) == [ChatReply("Yes.")] * 130


def test_openai_is_imported_only_when_it_is_used():
    code = "import sys, magnon_verl.core.chat; sys.exit('openai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
