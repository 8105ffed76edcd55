import http.client
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from magnon_verl.core import InfrastructureError, InputError, Sample
from magnon_verl.core.scoring.router_client import RouterClient

ROUTER = "verl-reward-router"
FENCED = {"id": "f", "reward": "format", "response": "```\nx\n```"}


def sums(count):
    task = {"reward": "probe.two_numbers", "task": {"total": 10}}
    return [task | {"id": str(n), "response": f"{n} and 5"} for n in range(count)]


def obey(response, id="o", **task):
    return {"id": id, "reward": "probe.obey", "task": task, "response": response}


def score(router, samples, **options):
    return router.http.post("/api/v1/score", json={"samples": samples, **options})


def statuses(reply):
    assert reply.status_code == 200, reply.text
    return [verdict["status"] for verdict in reply.json()["verdicts"]]


@pytest.fixture(scope="module")
def router(probe, module_service):
    options = ("--workers", 2, "--max-queue", 8, "--no-cache", "--set", "probe.obey.folder=/srv")
    return module_service(ROUTER, *options)


def test_verdicts_are_in_order_and_the_same_as_without_a_router(router, cli, jsonl):
    rows = [*sums(20), FENCED, {"id": "bad", "reward": "probe.two_numbers", "response": "1 2"}]
    here = [json.loads(line) for line in cli("score", jsonl(rows)).stdout.splitlines()]
    assert {verdict["status"] for verdict in here} == {"pass", "fail", "error"}
    assert score(router, rows).json() == {"verdicts": here}
    remote = cli("score", jsonl(rows), "--router", router.url)
    assert [json.loads(line) for line in remote.stdout.splitlines()] == here


def test_rows_may_have_any_layout_that_score_reads(router):
    verl = {"data_source": "probe.two_numbers", "reward_model": {"ground_truth": "10"}}
    flat = {"ID": "b", "Reward": "probe.two_numbers", "task.total": 10}
    assert statuses(score(router, [r | {"response": "4 6"} for r in (verl, flat)])) == ["pass"] * 2


def test_bad_input_is_bad_input_with_a_router_too(router, cli, jsonl):
    done = cli("score", jsonl([FENCED, FENCED | {"reward": "formt"}]), "--router", router.url)
    assert (done.returncode, len(done.stdout.splitlines())) == (2, 1)
    assert "rows.jsonl:2" in done.stderr
    # Training asks for versions before its first step.
    with (
        RouterClient(router.url, settings={"probe.obey": {"folder": "/other"}}) as client,
        pytest.raises(InputError, match=r"settings: probe\.obey\.folder"),
    ):
        client.versions(["format"])
    with RouterClient(f"{router.url}/api/v1/score") as client:
        assert "give the address no path" in client.score(Sample(**FENCED)).feedback


def test_rewards_are_listed_with_their_task_schemas(router):
    listed = {
        entry["name"]: entry for entry in router.http.get("/api/v1/rewards").json()["rewards"]
    }
    assert listed["probe.two_numbers"]["task_schema"]["required"] == ["total"]
    assert "magnon-verl-core" in listed["format"]["versions"]


def test_health_metrics_and_docs_that_load_nothing_from_elsewhere(router):
    score(router, [FENCED])
    assert router.http.get("/healthz").json() == {"status": "ok"}
    metrics = router.http.get("/metrics").text
    assert 'magnon_verl_verdicts_total{reward="format",status="pass"}' in metrics
    assert 'magnon_verl_queued_samples{reward="format"} 0.0' in metrics
    assert "/api/v1/score" in router.http.get("/openapi.json").json()["paths"]
    assert "https://" not in router.http.get("/docs").text


def test_a_full_slow_reward_answers_429_and_holds_no_other_up(router, tmp_path, eventually):
    gate = tmp_path / "gate"
    slow = [obey(f"await {gate}", str(n), number=n) for n in range(8)]
    with ThreadPoolExecutor() as threads:
        held = threads.submit(score, router, slow)
        try:
            eventually(lambda: '"probe.obey"} 8.0' in router.http.get("/metrics").text)
            refused = score(router, [obey("pass")])
            assert refused.status_code == 429
            assert int(refused.headers["Retry-After"]) >= 1
            assert statuses(score(router, [*sums(8), FENCED])).count("pass") == 2
            with RouterClient(router.url, patience_s=0) as client:
                patient = client.submit(Sample.model_validate(obey("pass")))
                threading.Timer(0.3, gate.touch).start()
                assert patient.result().status == "pass"
        finally:
            gate.touch()
        assert statuses(held.result()) == ["pass"] * 8


def test_killing_a_worker_in_mid_batch_changes_no_verdict(router, tmp_path, eventually):
    gate, log = tmp_path / "gate", tmp_path / "log"
    batch = [obey(f"await {gate}", log=str(log)), obey("fail"), obey("pass")]
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(score, router, batch)
        eventually(lambda: log.exists() and "score" in log.read_text())
        os.kill(int(log.read_text().split()[-1]), signal.SIGKILL)
        eventually(lambda: log.read_text().count("score") == 2)
        gate.touch()
        assert statuses(reply.result()) == ["pass", "fail", "pass"]


def test_a_request_has_its_own_settings_and_budget(router):
    said = score(router, [obey("pass")], settings={"probe.obey": {"say": "hello"}})
    assert said.json()["verdicts"][0]["feedback"] == "hello"
    assert statuses(score(router, [obey("burn 30")], timeout_s=0.2)) == ["timeout"]
    assert statuses(score(router, [], settings={"probe.obey": {"folder": "/srv"}})) == []


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        ({}, ["samples"], "required"),
        ({"samples": [FENCED, {"id": "x", "reward": "format"}]}, ["samples", 1, "response"], ""),
        ({"samples": [FENCED | {"reward": "formt"}]}, ["samples", 0, "reward"], "'format'"),
        ({"samples": [FENCED | {"reward": None, "env": "no"}]}, ["samples", 0, "env"], "Unknown"),
        ({"samples": [], "timeout": 3}, ["timeout"], "not permitted"),
        ({"samples": [{"data_source": "x", "response": ""}]}, ["samples"], "samples.0: data_s"),
        ({"samples": [], "timeout_s": 1e9}, ["timeout_s"], "900"),
        ({"samples": [], "settings": {"probe.obey": {"folder": "/"}}}, ["settings"], "operator"),
        ({"samples": [], "settings": {"format": {"memory_mb": 1e9}}}, ["settings"], "at most"),
        ({"samples": [], "settings": {"format": {"tone": 1}}}, ["settings"], "tone"),
    ],
)
def test_a_bad_field_is_named(router, body, field, words):
    reply = router.http.post("/api/v1/score", json=body)
    assert reply.status_code == 422
    (finding,) = reply.json()["detail"]
    assert finding["loc"] == ["body", *field]
    assert words in finding["msg"]


@pytest.mark.parametrize(
    "body",
    [
        "[" * 100_000,
        '{"samples": [], "timeout_s": NaN}',
        r'{"samples": [{"id": "\ud800", "reward": "format", "response": ""}]}',
        r'{"samples": [{"id": "a", "reward": "\ud800", "response": ""}]}',
        r'{"samples": [], "settings": {"\ud800": {"\ud800": 1}}}',
        '{"samples": [{"reward": "probe.two_numbers", "task": {"a": null, "total": '
        + ("[" * 700 + "]" * 700 + "}}]}"),
    ],
    ids=["deep", "nan", "id", "reward", "settings", "deep task"],
)
def test_json_that_python_accepts_and_others_do_not_is_a_bad_request(router, body):
    headers = {"Content-Type": "application/json"}
    assert router.http.post("/api/v1/score", content=body, headers=headers).is_client_error


def test_a_body_past_the_limit_gets_413_with_or_without_a_length(router):
    headers, piece = {"Content-Type": "application/json"}, b" " * 2**20
    for content in (piece * 17, iter([piece] * 17)):
        reply = router.http.post("/api/v1/score", content=content, headers=headers)
        assert reply.status_code == 413


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": "https://pages.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Host": "pages.example", "Origin": "http://pages.example"}, 403),
        ({"Host": "pages.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Host": "localhost:8561", "Origin": "http://localhost:8561"}, 200),
    ],
)
def test_only_its_own_docs_page_can_submit_from_a_browser(router, headers, code):
    reply = router.http.post("/api/v1/score", json={"samples": []}, headers=headers)
    assert reply.status_code == code


@pytest.mark.parametrize("program", [ROUTER, "veringen-verl-service"])
def test_an_open_address_needs_a_token_or_no_auth(program, tmp_path):
    command = [Path(sys.executable).with_name(program), "--host", "0.0.0.0", "--port", "0"]
    result = subprocess.run(command, capture_output=True, text=True, env={"HOME": tmp_path})
    assert result.returncode == 2
    assert "MAGNON_VERL_TOKEN" in result.stderr


def test_the_token_guards_all_but_health_and_clients_send_it(service, monkeypatch):
    router = service(ROUTER, MAGNON_VERL_TOKEN="secret")
    for given in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xff"}):
        with httpx.Client(base_url=router.url, headers=given, trust_env=False) as stranger:
            assert stranger.get("/healthz").status_code == 200
            assert stranger.get("/metrics").status_code == 401
            assert stranger.post("/api/v1/score", json={"samples": []}).status_code == 401
    with RouterClient(router.url) as client:
        refused = client.score(Sample.model_validate(FENCED))
    assert (refused.status, "MAGNON_VERL_TOKEN" in refused.feedback) == ("error", True)
    monkeypatch.setenv("MAGNON_VERL_TOKEN", "secret\n")
    with RouterClient(router.url) as client:
        assert client.score(Sample.model_validate(FENCED)).status == "pass"


def test_one_refused_sample_costs_the_rest_of_its_batch_nothing(router):
    rows = [FENCED, FENCED | {"reward": "missing"}, FENCED]
    with RouterClient(router.url) as client:
        verdicts = list(client.score_all(map(Sample.model_validate, rows)))
        with pytest.raises(InputError, match="has no 'missing'"):
            client.versions(["missing"])
    assert [verdict.status for verdict in verdicts] == ["pass", "error", "pass"]


def test_a_restart_is_waited_out_and_an_outage_is_an_error_never_a_zero(service):
    router, sample = service(ROUTER), Sample.model_validate(FENCED)
    router.stop()
    with RouterClient(router.url, patience_s=0.2) as client:
        verdict = client.score(sample)
        with pytest.raises(InfrastructureError, match="not answering"):
            client.versions(["format"])
    assert (verdict.status, verdict.score, verdict.reason) == ("error", None, "router_unavailable")
    with RouterClient(router.url, patience_s=120) as client:
        pending = client.submit(sample)
        service(ROUTER, "--port", httpx.URL(router.url).port)
        assert pending.result().status == "pass"


def test_losing_a_ray_node_loses_no_sample_and_losing_the_head_is_reported(
    probe, ray_nodes, service, tmp_path, eventually
):
    head = ray_nodes.add_node("--num-cpus=1")
    second = ray_nodes.add_node("--num-cpus=1")
    router = service(ROUTER, "--no-cache", RAY_ADDRESS=ray_nodes.client_address)
    gate, log = tmp_path / "gate", tmp_path / "log"
    batch = [obey(f"await {gate}", str(n), log=str(log), number=n) for n in range(4)]
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(score, router, [*batch, obey("fail"), obey("die")])
        try:
            eventually(lambda: log.exists() and log.read_text().count("score") == 2, 240)
            workers = [int(line[6:]) for line in log.read_text().splitlines() if "score" in line]
            ray_nodes.kill(second)
            assert sorted(Path(f"/proc/{pid}/cwd").exists() for pid in workers) == [False, True]
        finally:
            gate.touch()
        assert statuses(reply.result()) == ["pass"] * 4 + ["fail", "fail"]
    assert log.read_text().count("score") == 5
    assert router.http.get("/healthz").status_code == 200

    ray_nodes.kill(head)
    eventually(lambda: router.http.get("/healthz").status_code == 503)
    (verdict,) = score(router, sums(1)).json()["verdicts"]
    assert (verdict["status"], "Restart the router" in verdict["feedback"]) == ("error", True)


def test_training_asks_the_router_about_its_weights_before_it_starts(router, cli, tmp_path):
    recipe = {
        "base_model": "./missing",
        "dataset": {"generator": "probe.two_numbers", "train_size": 40, "test_size": 2},
        "reward_config": {"probe.two_numbers.weight": 1, "format.weight": 9},
        "reward_router": router.url,
    }
    (tmp_path / "inverted.yaml").write_text(json.dumps(recipe))
    result = cli("train", "inverted.yaml")
    assert (result.returncode, "only the form" in result.stderr) == (2, True), result.stderr


def test_the_queued_samples_of_a_client_that_has_gone_are_dropped(router, tmp_path, eventually):
    gate, log = tmp_path / "gate", tmp_path / "log"
    log.touch()
    slow = [obey(f"await {gate}", str(n), number=n, log=str(log)) for n in range(40)]
    address = httpx.URL(router.url)
    connection = http.client.HTTPConnection(address.host, address.port)
    try:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/api/v1/score", json.dumps({"samples": slow}), headers)
        eventually(lambda: "score" in log.read_text())
        connection.close()
        dropped = 'magnon_verl_dropped_samples_total{reward="probe.obey"} 40.0'
        eventually(lambda: dropped in router.http.get("/metrics").text)
    finally:
        gate.touch()
    assert statuses(score(router, [obey("pass")])) == ["pass"]
    assert log.read_text().count("score") < 30
