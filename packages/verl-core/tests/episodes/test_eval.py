import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import TaskRow
from magnon_verl.core.cli.main import main
from magnon_verl.core.data.overlap import find_overlaps
from magnon_verl.core.evaluation.statistics import interval, pass_at_k


class Handler(BaseHTTPRequestHandler):
    """A chat API whose `answer` gives a text, or a status and a body."""

    def do_GET(self):
        self.send(200, json.dumps({"data": [{"id": "tiny"}]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**body, "key": self.headers["Authorization"]})
        answer = self.server.answer(body)
        if not isinstance(answer, str):
            self.send(*answer)
        elif body["stream"]:
            pieces = [{"choices": [{"delta": {"content": letter}}]} for letter in answer]
            events = [json.dumps(piece, ensure_ascii=False) for piece in pieces] + ["[DONE]"]
            self.send(
                200, "".join(f"data: {event}\r\n\r\n" for event in events), "text/event-stream"
            )
        else:
            choice = {"message": {"content": answer}, "finish_reason": "stop"}
            self.send(200, json.dumps({"choices": [choice]}))

    def send(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def evaluate(run, server):
    url = f"http://127.0.0.1:{server.server_port}"
    shared = ("--base-url", url, "-o", "out", "--workers", 1, "--no-cache", "--concurrency", 2)
    return lambda *arguments: run("eval", *shared, *arguments)


@pytest.fixture
def results(tmp_path):
    file = tmp_path / "out" / "results.jsonl"
    return lambda: [json.loads(line) for line in file.read_bytes().splitlines()]


def task(id, **more):
    return {"id": id, "reward": "format", "prompt": id, **more}


GOOD = "```\nx\n```"


def test_eval_reports_pass_at_k_and_filter_keeps_the_mixed(evaluate, run, server, jsonl, results):
    answers = {"easy": [GOOD] * 4, "mixed": [GOOD, "", "", ""], "hard": [""] * 4}
    server.answer = lambda body: answers[body["messages"][0]["content"]].pop()
    tasks = jsonl(map(task, answers))
    code, out, _ = evaluate(tasks, "-n", 4, "--json")
    summary = json.loads(out)
    values = {k: found["value"] for k, found in summary["pass_at_k"].items()}
    assert (code, values) == (0, pytest.approx({"1": 5 / 12, "2": 1 / 2, "4": 2 / 3}))
    assert summary["components"] == {"format": pytest.approx(5 / 12)}
    assert len({request["seed"] for request in server.requests}) == 12
    assert results()[0]["messages"][-1] == {"role": "assistant", "content": GOOD}
    _, again, _ = run("score", "out/results.jsonl", "--tasks", tasks)
    assert [json.loads(v)["score"] for v in again.splitlines()] == [r["score"] for r in results()]

    def kept(*options):
        assert (
            run("data", "filter", tasks, "--results", "out", "-o", "kept.jsonl", *options)[0] == 0
        )
        lines = tasks.with_name("kept.jsonl").read_text().splitlines()
        return {row["id"]: row.get("solution") for row in map(json.loads, lines)}

    assert kept() == {"mixed": None}
    assert kept("--min-pass-rate", 0, "--max-pass-rate", 0.25) == {"mixed": None, "hard": None}
    assert kept("--solutions") == {"easy": GOOD, "mixed": GOOD}
    other = jsonl([task("mixed", prompt="changed")], "other.jsonl")
    assert run("data", "filter", other, "--results", "out", "-o", "kept.jsonl")[0] == 2


def test_resuming_takes_only_what_is_missing(evaluate, server, jsonl, results, tmp_path):
    server.answer = lambda body: (503, "") if body["messages"][0]["content"] == "b" else GOOD
    tasks = jsonl([task("a"), task("b")])
    code, out, _ = evaluate(tasks, "--retries", 0)
    assert (code, out.split()[:2]) == (1, ["pass@1", "0.500"])
    with (tmp_path / "out" / "results.jsonl").open("a") as file:
        file.write('{"id": "cut sh')
    server.answer, server.requests = lambda body: GOOD, []
    assert evaluate(tasks, "-n", 2)[0] == 0
    assert len(server.requests) == 3
    assert sorted(result["id"] for result in results()) == ["a/0", "a/1", "b/0", "b/1"]
    code, _, err = evaluate(tasks, "--temperature", 0.5)
    assert (code, "temperature=1.0, not 0.5" in err) == (2, True)
    code, _, err = evaluate(jsonl([task("a", prompt="changed")]))
    assert (code, "has changed" in err, len(results())) == (2, True, 4)


def test_overload_and_garbage_are_retried(evaluate, server, jsonl, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    answers = [GOOD, (200, "<html>"), (429, "")]
    server.answer = lambda body: answers.pop()
    assert evaluate(jsonl([task("a")]))[0] == 0
    assert [request["key"] for request in server.requests] == ["Bearer made-up"] * 3


@pytest.mark.parametrize(("status", "code"), [(401, 2), (500, 1)])
def test_a_server_that_cannot_work_stops_the_run_early(evaluate, server, jsonl, status, code):
    server.answer = lambda body: (status, "no")
    found, _, err = evaluate(jsonl([task("a")]), "-n", 500, "--retries", 0)
    assert (found, f"status {status}" in err) == (code, True)
    assert len(server.requests) < 20


def test_refused_prompts_cost_only_their_tasks_now_and_on_resuming(
    evaluate, server, jsonl, results, tmp_path
):
    server.answer = lambda body: (400, "no") if "bad" in body["messages"][0]["content"] else GOOD
    tasks = jsonl(map(task, ["bad1", "bad2", "bad3", "bad4", "good"]))
    for _ in range(2):
        code, out, _ = evaluate(tasks, "-n", 4, "--json", "--request", "top_k=20")
        assert (code, json.loads(out)["statuses"]) == (1, {"error": 16, "pass": 4})
        manifest = json.loads((tmp_path / "out/eval.json").read_text())
        assert manifest["server_sampling"] == {"top_k": 20, "min_p": 0, "repetition_penalty": 1}
    assert {result["reason"] for result in results()} == {"prompt_refused", "ok"}


def test_an_aborted_reply_is_an_error_and_no_wrong_answer(evaluate, server, jsonl, results):
    aborted = {"message": {"content": "``"}, "finish_reason": "abort"}
    server.answer = lambda body: (200, json.dumps({"choices": [aborted]}))
    assert evaluate(jsonl([task("a")]), "--retries", 1)[0] == 1
    assert (results()[0]["status"], len(server.requests)) == ("error", 2)


@pytest.mark.parametrize("echoed", ["", "```\nx = "])
def test_prefill_stop_and_suffix_make_up_the_response(evaluate, server, jsonl, results, echoed):
    server.answer = lambda body: f"{echoed}1\u2028; and more"
    assert evaluate(jsonl([task("a", prefill="```\nx = ", stop=";", suffix="\n```")]))[0] == 0
    assert (results()[0]["response"], results()[0]["status"]) == ("```\nx = 1\u2028;\n```", "pass")
    assert server.requests[0]["continue_final_message"]


def test_a_full_context_ends_an_episode_and_is_no_error(evaluate, server, jsonl, results):
    full = (400, "This model's maximum context length is 9 tokens.")
    server.answer = lambda body: full if len(body["messages"]) > 3 else "1"
    tasks = jsonl([{"id": "a", "env": "guess", "prompt": "Guess.", "task": {"number": 7}}])
    assert evaluate(tasks)[0] == 0
    (result,) = results()
    assert (result["response"], result["finish_reason"]) == (["1", "1"], "length")
    assert (result["status"], result["step_rewards"]) == ("fail", [-0.125, -0.125])


def test_searched_episodes_are_marked_and_become_solutions(evaluate, run, server, jsonl, results):
    server.answer = lambda body: "press 0"
    tasks = jsonl([{"id": "a", "env": "other.lock", "prompt": "Open it."}])
    assert evaluate(tasks, "--search", 18)[1].split()[:3] == ["search", "pass@1", "1.000"]
    assert results()[0]["searched"]
    run("data", "filter", tasks, "--results", "out", "--solutions", "-o", "sft.jsonl")
    assert json.loads(tasks.with_name("sft.jsonl").read_text())["solution"][0] == "press 2"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], [], "holds no tasks"),
        ([task("a", prompt=None)], [], "rows.jsonl:1: prompt"),
        ([task("a", reward="nope")], [], "rows.jsonl:1: Unknown reward"),
        ([task("a")], ["-n", 2, "-k", 3], "needs --samples 3"),
        ([task("a")], ["--search", 5], "no `env`"),
    ],
)
def test_bad_input_is_refused_before_any_request(evaluate, server, jsonl, rows, options, message):
    code, _, err = evaluate(jsonl(rows), *options)
    assert (code, message in err, server.requests) == (2, True, [])


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.integers(1, 8))
def test_pass_at_k_is_the_mean_over_all_subsets(passes, k):
    k = min(k, len(passes))
    expected = fmean(map(any, itertools.combinations(passes, k)))
    assert pass_at_k(len(passes), sum(passes), k) == pytest.approx(expected)


@pytest.mark.parametrize(("a", "b"), [(0.2, 0.2), (0.1, 3), (5, 5), (4, 0.3)])
def test_intervals_cover_the_true_rate(a, b):
    rng, covered = Random(0), 0
    for _ in range(400):
        rates = [rng.betavariate(a, b) for _ in range(40)]
        low, high = interval([fmean(rng.random() < p for _ in range(4)) for p in rates])
        covered += low <= a / (a + b) <= high
        assert high - low < 0.32
    assert covered >= 0.93 * 400


def test_overlap_sees_through_rewording_but_not_shared_instructions(shared_data):
    file = min((shared_data / "gsm8k").glob("*.jsonl"))
    questions = [json.loads(line)["question"] for line in file.read_text().splitlines()]
    preamble = "Solve this step by step, checking each line as you go, then box the answer. " * 3

    def rows(texts):
        return [TaskRow(id=str(n), reward="format", prompt=text) for n, text in enumerate(texts)]

    half = len(questions) // 2
    benchmark = rows(preamble + question for question in questions[:half])
    leaks = [questions[0].upper(), f"Q: {questions[1]}", questions[2].replace(" a ", " one ", 1)]
    found = find_overlaps(rows([*leaks, *(preamble + q for q in questions[half:])]), benchmark)
    assert [(overlap.id, overlap.benchmark_id) for overlap in found] == [(n, n) for n in "012"]


def test_audit_against_leaves_out_what_overlaps(run, jsonl):
    payload = {"tests": "assert True\n" * 20}
    benchmark = jsonl([task("b1", prompt="What is 2+3?"), task("b2", task=payload)], "b.jsonl")
    rows = [task("same", prompt="what is 2 + 3"), task("other", prompt="What is 2*3?")]
    tasks = jsonl([*rows, task("reworded", task=payload)])
    code, out, err = run("audit", tasks, "--against", benchmark, "--overlap-only", "-o", "ok.jsonl")
    assert code == 1
    assert "1 of 3 tasks overlap no benchmark task." in err
    assert [line.split()[:3:2] for line in out.splitlines()] == [
        ["same:", "b1"],
        ["reworded:", "b2"],
    ]
    assert json.loads(tasks.with_name("ok.jsonl").read_text())["id"] == "other"


def test_a_task_that_the_server_always_fails_on_does_not_stop_the_others(
    evaluate, server, jsonl, results
):
    server.answer = lambda body: (500, "") if body["messages"][0]["content"] == "a" else GOOD
    code, out, _ = evaluate(jsonl(map(task, "abc")), "-n", 16, "--retries", 0, "--json")
    assert (code, json.loads(out)["statuses"]) == (1, {"pass": 32, "error": 16})


@pytest.mark.parametrize("content", [f"\ud83d\n{GOOD}", [{"type": "text", "text": GOOD}]])
def test_odd_content_is_an_answer_and_no_error(evaluate, server, jsonl, results, content):
    server.answer = lambda _: (200, json.dumps({"choices": [{"message": {"content": content}}]}))
    assert evaluate(jsonl([task("a")]), "--retries", 0)[0] == 0
    assert results()[0]["status"] == "pass"


def test_a_system_prompt_comes_once_and_before_the_tasks_own(evaluate, server, jsonl):
    def chat(system):
        return [{"role": "system", "content": system}, {"role": "user", "content": "Go."}]

    server.answer = lambda body: GOOD
    rows = [task("bare"), task("own", prompt=chat("Mine.")), task("had", prompt=chat("Be brief."))]
    assert evaluate(jsonl(rows), "--system-prompt", "Be brief.")[0] == 0
    sent = sorted(request["messages"][0]["content"] for request in server.requests)
    assert sent == ["Be brief.", "Be brief.", "Be brief.\n\nMine."]
    code, _, error = evaluate(jsonl(rows))
    assert code == 2
    assert "system_prompt=Be brief." in error
