import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from magnon_verl.core import InputError
from magnon_verl.core.services.jobs.request import JobRequest, Offer, Refused
from magnon_verl.core.services.jobs.store import JobStore

SERVICE = "veringen-verl-service"
JOBS = "/api/v1/jobs"
RECIPE = {
    "base_model": "owner/model",
    "dataset": {"generator": "probe.two_numbers", "train_size": 40, "test_size": 4},
    "training": {"max_steps": 7, "temperature": 0.5},
}


@pytest.fixture(scope="module")
def files(probe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("operator")
    (folder / "sums.yaml").write_text(yaml.safe_dump(RECIPE))
    (folder / "public" / "tasks").mkdir(parents=True)
    (folder / "private").mkdir()
    (folder / "public" / "link").symlink_to(folder / "private")
    return folder


@pytest.fixture
def resolve(files):
    offer = Offer(
        recipes={"sums": files / "sums.yaml"},
        models={"team/model": files / "private"},
        folders=(files / "public",),
        routers=("http://router.example:8561",),
        ray_addresses=("ray://head.example:10001", "http://head.example:8265"),
        default_ray_address="ray://head.example:10001",
    )
    return lambda **body: offer.resolve(JobRequest.model_validate({"recipe": "sums"} | body))


@pytest.fixture
def silent_router():
    """Accepts connections and never answers, so a job that names it runs until it is stopped."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        yield listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture
def start(service, files, tmp_path, processes_with):
    options = ("--state-dir", tmp_path / "state", "--recipe", f"sums={files / 'sums.yaml'}")
    yield lambda *more, **variables: service(SERVICE, *options, *more, **variables)
    for pid in processes_with(tmp_path / "state" / "jobs"):
        os.kill(pid, signal.SIGKILL)


def submit(jobs, **body):
    reply = jobs.http.post(JOBS, json={"recipe": "sums"} | body)
    assert reply.status_code == 202, reply.text
    return f"{JOBS}/{reply.json()['job_id']}"


def test_what_a_request_leaves_out_keeps_the_recipes_value(resolve):
    recipe = resolve(training={"rollout_n": 3})
    training = recipe.training
    assert (training.max_steps, training.temperature, training.rollout_n) == (7, 0.5, 3)
    assert recipe.ray_address == "ray://head.example:10001"


def test_models_and_data_are_hub_ids_or_what_the_operator_configured(resolve, files):
    assert resolve(base_model="team/model").base_model == str(files / "private")
    assert resolve(base_model="other/model-1.5B").base_model == "other/model-1.5B"
    assert resolve(dataset="other/data").dataset.path == "hf://other/data"
    for name in ("tasks", str(files / "public" / "tasks")):
        assert resolve(dataset=name).dataset.path == str(files / "public" / "tasks")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("job_type", "ppo"),
        ("recipe", "/etc/recipe.yaml"),
        ("recipe", "sums.yaml"),
        ("base_model", "/etc"),
        ("base_model", "../private"),
        ("base_model", "~/model"),
        ("base_model", "a/b/c"),
        ("base_model", ""),
        ("dataset", "link"),
        ("dataset", "missing/train.jsonl"),
        ("dataset", "tasks/../../private"),
        ("dataset", "tasks\0"),
        ("dataset", "https://data.example/rows.jsonl"),
        ("reward_router", "http://router.example:8561@other.example"),
        ("ray_address", "auto"),
        ("training", {"rollout_n": 1}),
        ("reward_config", {"probe.obey.folder": "/etc"}),
        ("reward_config", {"probe.obey": {"folder": "/etc"}}),
        ("reward_config", {"missing.weight": 1}),
        ("reward_config", {"format.colour": 1}),
        ("env", {"name": "missing"}),
        ("dpo", {"pairs": "/etc/pairs.jsonl"}),
        ("validation", {"sets": {"bench": "/etc/bench.jsonl"}}),
        ("lora", {"alpha": 4}),
    ],
)
def test_what_the_operator_did_not_offer_is_refused_by_field(resolve, field, value):
    with pytest.raises(Refused) as refusal:
        resolve(**{field: value})
    assert refusal.value.field == field


@pytest.mark.parametrize("router", [None, "http://router.example:8561"])
@pytest.mark.parametrize(
    "config",
    [
        {"format.timeout_s": "long"},
        {"format.colour": 1},
        {"probe.two_numbers.weight": 0.1, "format.weight": 0.9},
        {"probe.two_numbers.weight": 1, "format.weight": 1},
    ],
)
def test_scoring_that_cannot_work_is_refused_with_or_without_a_router(resolve, router, config):
    with pytest.raises(Refused) as refusal:
        resolve(reward_router=router, reward_config=config)
    assert refusal.value.field == "reward_config"


def test_a_router_may_have_rewards_that_the_service_lacks(resolve):
    config = {"far.weight": 1, "far.depth": 2}
    recipe = resolve(reward_router="http://router.example:8561", reward_config=config)
    assert recipe.reward_weights == {"far": 1}


def test_a_store_is_refused_if_it_is_newer_damaged_or_in_use(tmp_path):
    with closing(JobStore(tmp_path)), pytest.raises(InputError, match="Another job service"):
        JobStore(tmp_path)
    with closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="job format 99"):
        JobStore(tmp_path)
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "jobs.sqlite").write_text("not a database, " * 20)
    with pytest.raises(InputError, match=r"jobs\.sqlite"):
        JobStore(tmp_path / "other")


def test_requests_are_checked_and_a_key_gives_one_job(start, cli, eventually):
    jobs = start()
    for body, field in [
        ({"verl": {"trainer.logger": []}}, ["verl"]),
        ({"training": {"max_steps": 0}}, ["training", "max_steps"]),
        ({"job_type": "dpo"}, ["job_type"]),
        ({"ray_address": "ray://head.example:10001"}, ["ray_address"]),
    ]:
        reply = jobs.http.post(JOBS, json={"recipe": "sums"} | body)
        assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", *field])
    assert jobs.http.post(JOBS, json={"recipe": "x" * 70_000}).status_code == 413
    foreign = {"Origin": "https://pages.example"}
    assert jobs.http.post(JOBS, json={"recipe": "sums"}, headers=foreign).status_code == 403
    assert jobs.http.get(f"{JOBS}/missing").status_code == 404

    too_few = ["sums", "training.prompts_per_step=999", "--key", "k", "--url", jobs.url]
    first, again = cli("jobs", "submit", *too_few, "--wait"), cli("jobs", "submit", *too_few)
    job = json.loads(first.stdout)
    assert (first.returncode, job["status"]) == (1, "failed")
    assert "prompts_per_step" in job["error"]
    assert json.loads(again.stdout)["job_id"] == job["job_id"]
    other = cli("jobs", "submit", "sums", "--key", "k", "--url", jobs.url)
    assert (other.returncode, "409" in other.stderr) == (2, True)
    assert len(cli("jobs", "list", "--url", jobs.url).stdout.splitlines()) == 1
    assert "prompts_per_step" in cli("jobs", "logs", job["job_id"], "-f", "--url", jobs.url).stdout
    assert 'magnon_verl_jobs{status="failed"} 1.0' in jobs.http.get("/metrics").text
    for action in ("/cancel", "/report"):
        method = "POST" if action == "/cancel" else "GET"
        assert jobs.http.request(method, f"{JOBS}/{job['job_id']}{action}").status_code == 409
    assert "Cannot read job.json" in cli("jobs", "submit", "job.json", "--url", jobs.url).stderr
    assert "Warning" not in jobs.log.read_text()


def test_waiting_for_a_job_outlasts_a_restart_of_the_service(start, silent_router):
    listener, url = silent_router
    jobs = start(MAGNON_VERL_REWARD_ROUTER=url)
    job = submit(jobs)
    command = [Path(sys.executable).with_name("magnon-verl"), "jobs", "status", "--wait"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        listener.accept()[0],
        subprocess.Popen([*command, job.split("/")[-1], "--url", jobs.url], **pipes) as waiting,
    ):
        try:
            assert "running" in waiting.stderr.readline()
            jobs.stop()
            assert "Waiting for it" in waiting.stderr.readline()
            start("--port", jobs.url.split(":")[-1]).http.post(f"{job}/cancel")
            assert json.loads(waiting.stdout.read())["status"] == "cancelled"
        finally:
            waiting.kill()


def test_jobs_survive_sigkill_of_the_service_and_cancel_leaves_no_process(
    start, silent_router, tmp_path, processes_with, eventually
):
    listener, url = silent_router
    jobs, marker = start(MAGNON_VERL_REWARD_ROUTER=url), tmp_path / "state" / "jobs"
    first, second = submit(jobs), submit(jobs)
    with listener.accept()[0]:
        (runner,) = processes_with(marker)
        jobs.process.kill()
        jobs.process.wait()
        jobs = start(MAGNON_VERL_REWARD_ROUTER=url)

        def status(job):
            return jobs.http.get(job).json()["status"]

        assert (status(first), status(second)) == ("running", "queued")
        assert processes_with(marker) == [runner]
        assert jobs.http.post(f"{second}/cancel").json()["status"] == "cancelled"
        assert jobs.http.post(f"{first}/resume").status_code == 409
        assert jobs.http.post(f"{first}/cancel").json()["cancelling"]
        eventually(lambda: status(first) == "cancelled")
        assert processes_with(marker) == []

    assert jobs.http.post(f"{first}/resume").status_code == 202
    with listener.accept()[0]:
        jobs.process.kill()
        jobs.process.wait()
        os.kill(*processes_with(marker), signal.SIGKILL)
    eventually(lambda: not processes_with(marker))
    jobs = start(MAGNON_VERL_REWARD_ROUTER=url)
    for _ in range(2):
        with listener.accept()[0]:
            assert status(first) == "running"
            os.kill(*processes_with(marker), signal.SIGKILL)
    eventually(lambda: status(first) == "failed")
    assert "vanished 3 times" in jobs.http.get(first).json()["error"]
    assert processes_with(marker) == []
