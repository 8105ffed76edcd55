"""Both services against their own OpenAPI documents, and the request that existing clients send."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

CLIENTS_REQUEST = {
    "job_type": "grpo",
    "base_model": "magnon-aethra/verigen-7b",
    "recipe": "grpo_eda_reward_v1",
    "reward_router": "http://verl-reward-router:8561",
    "dataset": "magnon-aethra/eda-grpo-prompts-r104",
    "training": {"max_steps": 500, "rollout_n": 8, "kl_coeff": 0.05, "learning_rate": 1e-6},
    "reward_config": {
        "eda_reward_weight": 0.7,
        "format_reward_weight": 0.3,
        "cocotb_timeout_s": 120,
    },
    "ray_address": "ray://ray-cluster:10001",
}


def fuzz(service, folder):
    result = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"),
            *("--checks=not_a_server_error", "--seed=1", "--max-examples=30", "--no-shrink"),
            *("--phases=examples,coverage,fuzzing", "--generation-database=none"),
            *("--suppress-health-check=all", "--request-timeout=120"),
        ],
        capture_output=True,
        text=True,
        cwd=folder,
    )
    assert result.returncode == 0, result.stdout[-4000:] + service.log.read_text()[-4000:]
    assert 'code="422"' in service.http.get("/metrics").text
    assert 'code="5' not in service.http.get("/metrics").text


def test_schemathesis_finds_no_server_error_in_the_router(closed_network, service, tmp_path):
    fuzz(service("verl-reward-router", "--no-cache"), tmp_path)


def test_a_mock_job_takes_every_field_and_schemathesis_finds_no_server_error(
    closed_network, service, tmp_path, eventually
):
    jobs = service(
        *("veringen-verl-service", "--state-dir", tmp_path / "state"),
        VERL_MOCK="true",
        RAY_ADDRESS=CLIENTS_REQUEST["ray_address"],
        MAGNON_VERL_REWARD_ROUTER=CLIENTS_REQUEST["reward_router"],
    )
    changed = {
        "training": {"max_steps": 501, "rollout_n": 6, "kl_coeff": 0.04, "learning_rate": 2e-6},
        "reward_config": {
            "eda_reward_weight": 0.8,
            "format_reward_weight": 0.2,
            "cocotb_timeout_s": 99,
        },
    }
    replies = [
        jobs.http.post("/api/v1/jobs", json=body)
        for body in (CLIENTS_REQUEST | changed, CLIENTS_REQUEST)
    ]
    assert [reply.status_code for reply in replies] == [202, 202], replies[1].text
    assert replies[1].json()["status"] == "queued"
    jobs.http.post(f"{replies[1].headers['Location']}/cancel")
    place = replies[0].headers["Location"]
    eventually(lambda: jobs.http.get(place).json()["finished"], 600)
    job = jobs.http.get(place).json()
    assert (job["status"], job["metrics"]) == ("dry_run", {}), job["error"]
    recipe = job["resolved_recipe"]
    assert recipe["dataset"]["path"] == f"hf://{CLIENTS_REQUEST['dataset']}"
    the_recipes_own = {"volterra.cocotb.unproved_score": 0.8}
    assert recipe["reward_config"] == the_recipes_own | changed["reward_config"]
    for key in ("base_model", "reward_router", "ray_address"):
        assert recipe[key] == CLIENTS_REQUEST[key]
    verl = yaml.safe_load(Path(job["outputs"]["run_dir"], "verl.yaml").read_text())
    policy = verl["actor_rollout_ref"]
    assert verl["trainer"]["total_training_steps"] == 501
    assert policy["model"]["path"] == CLIENTS_REQUEST["base_model"]
    assert (policy["rollout"]["n"], policy["actor"]["optim"]["lr"]) == (6, pytest.approx(2e-6))
    assert (policy["actor"]["use_kl_loss"], policy["actor"]["kl_loss_coef"]) == (True, 0.04)

    try:
        fuzz(jobs, tmp_path)
    finally:
        for status in ("queued", "running"):
            for job in jobs.http.get(f"/api/v1/jobs?status={status}&limit=1000").json()["jobs"]:
                jobs.http.post(f"/api/v1/jobs/{job['job_id']}/cancel")
        eventually(lambda: not jobs.http.get("/api/v1/jobs?status=running").json()["jobs"])
