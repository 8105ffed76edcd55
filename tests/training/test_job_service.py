"""A job sent over HTTP trains on a separate Ray cluster, through a real router, with W&B."""

import json
import re
from pathlib import Path

import pytest

from magnon_verl.core.runs import RunDirectory

JOBS = "/api/v1/jobs"
TOKEN = "a-token-for-this-test"


@pytest.fixture
def deployment(training, ray_nodes, service, tmp_path):
    """Starts it all, and gives the router, the job service and a request to send."""

    def start(through_ray_jobs):
        ray_nodes.add_node("--num-cpus=16", "--num-gpus=1", jobs=through_ray_jobs)
        address = ray_nodes.jobs_address if through_ray_jobs else ray_nodes.client_address
        tiny = training("grpo_eda_reward_v1", {"dataset.options": {"families": ["operator"]}})
        # The operator's own recipe holds what a request may not say.
        recipe = tmp_path / "tiny.yaml"
        ours = {key: value for key, value in tiny.overrides.items() if key != "base_model"}
        recipe.write_text(json.dumps({"extends": "grpo_eda_reward_v1"} | ours))
        router = service("verl-reward-router", "--workers", 1, MAGNON_VERL_TOKEN=TOKEN)
        jobs = service(
            *("veringen-verl-service", "--state-dir", tmp_path / "state"),
            *("--recipe", f"tiny={recipe}", "--model", f"team/tiny={tiny.model}"),
            *("--allow-router", router.url, "--allow-ray", address),
            MAGNON_VERL_TOKEN=TOKEN,
            VERL_MOCK="false",
            OMP_NUM_THREADS="1",
        )
        request = {
            "job_type": "grpo",
            "base_model": "team/tiny",
            "recipe": "tiny",
            "reward_router": router.url,
            "training": {"max_steps": 2, "rollout_n": 6, "kl_coeff": 0.02, "save_every": 1},
            "reward_config": {"eda_reward_weight": 0.8, "format_reward_weight": 0.2},
            "ray_address": address,
        }
        return router, jobs, request

    return start


def ended(jobs, place, eventually):
    eventually(lambda: jobs.http.get(place).json()["finished"], 1500)
    return jobs.http.get(place).json()


@pytest.mark.training
def test_a_job_trains_on_a_cluster_through_a_router_and_logs_to_wandb(deployment, eventually):
    router, jobs, request = deployment(through_ray_jobs=False)
    place = jobs.http.post(JOBS, json=request).headers["Location"]
    job, log = ended(jobs, place, eventually), jobs.http.get(f"{place}/logs").text
    assert job["status"] == "succeeded", f"{job['error']}\n{log[-6000:]}"
    assert job["progress"] == {"step": 2, "max_steps": 2}
    assert job["metrics"]["actor/kl_coef"] == pytest.approx(0.02)
    assert Path(job["outputs"]["model"], "config.json").is_file()
    assert "actor/grad_norm" in log

    run = RunDirectory(job["outputs"]["run_dir"])
    samples = list(run.samples())
    assert len(samples) == 2 * 4 * 6
    assert any(sample.status == "pass" for sample in samples)
    scored = [s for s in (*samples, *run.validation_samples()) if s.finish_reason == "stop"]
    for sample in scored:
        parts = sample.components
        assert sample.score == pytest.approx(0.8 * parts["volterra.cocotb"] + 0.2 * parts["format"])
    counts = re.findall(
        r"^magnon_verl_verdicts_total.* (.+)", router.http.get("/metrics").text, re.M
    )
    assert sum(map(float, counts)) >= len(scored)

    (wandb,) = run.path.glob("wandb/offline-run-*/*.wandb")
    assert b"magnon-verl" in wandb.read_bytes()
    assert b"reward/pass_rate" in wandb.read_bytes()
    report = jobs.http.get(f"{place}/report")
    assert (report.status_code, "<svg" in report.text) == (200, True)


@pytest.mark.recipe
def test_a_job_through_ray_jobs_is_cancelled_and_resumed(deployment, eventually, processes_with):
    _, jobs, request = deployment(through_ray_jobs=True)
    request["training"]["max_steps"] = 12
    place = jobs.http.post(JOBS, json=request).headers["Location"]
    eventually(
        lambda: (job := jobs.http.get(place).json())["outputs"]["checkpoints"] or job["finished"],
        1500,
    )
    assert jobs.http.post(f"{place}/cancel").status_code == 202, jobs.http.get(place).text
    job = ended(jobs, place, eventually)
    assert job["status"] == "cancelled"
    assert not processes_with(job["job_id"])

    assert jobs.http.post(f"{place}/resume").status_code == 202
    job = ended(jobs, place, eventually)
    assert job["status"] == "succeeded", job["error"]
    run = RunDirectory(job["outputs"]["run_dir"])
    assert run.info().resumed_from
    assert [record.step for record in run.metrics()] == list(range(1, 13))
