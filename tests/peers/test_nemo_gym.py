"""NeMo Gym's own servers and rollout collection, against the router."""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest
from service_fixtures import end_tree, free_port
from verdict_checks import assert_same_outcome

pytestmark = pytest.mark.peer

HERE = Path(__file__).parent
SERVERS = (
    "resources_servers/magnon_verl",
    "responses_api_agents/simple_agent",
    "responses_api_models/vllm_model",
    "environment_servers/legacy_agent",
)


@pytest.fixture
def rows(cli, task_file, tmp_path):
    done = cli("data", "export", task_file, "--format", "nemo-gym", "-o", tmp_path / "gym.jsonl")
    assert done.status in (0, None), done.err
    return tmp_path / "gym.jsonl"


@pytest.fixture
def gym(peer, model, router, tmp_path, monkeypatch, eventually):
    """Gym's servers, started as the manual says. Gives the command that collects rollouts."""
    environment = peer("nemo-gym")
    # Gym would download an environment for each server.
    for server in SERVERS:
        (tmp_path / "venvs" / server).mkdir(parents=True)
        (tmp_path / "venvs" / server / ".venv").symlink_to(environment)
    # With this file at home, Ray does not ask cloud metadata services where it is running.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}\n")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_enable_worker_prestart", "0")
    program = environment / "bin" / "gym"
    head = ("+head_server.host=127.0.0.1", f"+head_server.port={free_port()}")
    start = [
        *(program, "env", "start", "--search-dir", HERE.parents[1] / "examples" / "nemo_gym"),
        *("--resources-server", "magnon_verl", "--model-type", "vllm_model"),
        *("--model", "mock", "--model-url", model.url, "--model-api-key", "none", *head),
        *(f"+uv_venv_dir={tmp_path / 'venvs'}", "+skip_venv_if_present=true"),
    ]
    log = tmp_path / "gym.log"
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short, log.open("w") as output:
        monkeypatch.setenv("RAY_TMPDIR", short)
        monkeypatch.setenv("PYTHONUNBUFFERED", "1")
        servers = subprocess.Popen(start, cwd=tmp_path, stdout=output, stderr=output)
        try:
            eventually(lambda: "servers ready!" in log.read_text() or servers.poll(), 600)
            assert servers.poll() is None, log.read_text()[-4000:]
            yield [program, "eval", "run", "--no-serve", "--agent", "magnon_verl_agent", *head]
        finally:
            end_tree(servers)


def assert_same(replies, verdicts):
    assert sorted(reply["id"] for reply in replies) == sorted(verdicts)
    for reply in replies:
        verdict = verdicts[reply["id"]]
        found = reply["verdict"]
        assert_same_outcome(found, verdict)
        assert reply["reward"] == (verdict.score or 0)
        assert reply["mask_sample"] == (verdict.status == "error")


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_collected_rollouts_have_the_verdicts_of_score(rows, expected, gym, tmp_path):
    collect = [*gym, "--input", rows, "--output", "rollouts.jsonl", "--concurrency", "16"]
    done = subprocess.run(collect, cwd=tmp_path, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    assert_same(lines_of(tmp_path / "rollouts.jsonl"), expected)
    scores = [verdict.score for verdict in expected.values() if verdict.status != "error"]
    (metrics,) = json.loads((tmp_path / "rollouts_aggregate_metrics.json").read_text())
    assert metrics["key_metrics"]["mean/reward"] == pytest.approx(sum(scores) / len(scores))


def test_gyms_client_can_call_the_router_itself(peer, rows, cases, expected, service, tmp_path):
    answered = [
        {"row": row, "text": case["response"]}
        for row, case in zip(lines_of(rows), cases, strict=True)
    ]
    command = [peer("nemo-gym") / "bin" / "python", HERE / "nemo_gym_client.py"]
    url = service("verl-reward-router").url
    done = subprocess.run(
        [*command, url], input=json.dumps(answered), cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert_same(json.loads(done.stdout.splitlines()[-1]), expected)
