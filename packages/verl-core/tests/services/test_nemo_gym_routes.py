"""The router as NeMo Gym's resources server. `tests/peers` has Gym itself call it."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

SUM = {"id": "s", "reward": "probe.two_numbers", "task": {"total": 10}, "prompt": "Add up to 10."}


def message(text, role="assistant"):
    return {"type": "message", "role": role, "content": [{"type": "output_text", "text": text}]}


def thought(text):
    return {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]}


@pytest.fixture(scope="module")
def router(probe, module_service):
    options = ("--workers", 2, "--max-queue", 1, "--no-cache")
    return module_service("verl-reward-router", *options, MAGNON_VERL_TOKEN="s3cret" * 4)


@pytest.fixture
def export(probe, cli, jsonl, tmp_path):
    def run(*rows):
        done = cli("data", "export", jsonl(rows), "--format", "nemo-gym", "-o", "gym.jsonl")
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in (tmp_path / "gym.jsonl").read_text().splitlines()]

    return run


def verify(router, row, *output, **response):
    return router.http.post("/verify", json=row | {"response": {"output": output, **response}})


def test_the_reply_is_the_request_with_the_reward_of_the_last_message(router, export):
    (row,) = export(SUM)
    assert row["responses_create_params"] == {"input": [{"role": "user", "content": SUM["prompt"]}]}
    tool_output = {"type": "function_call_output", "call_id": "1", "output": "4 6"}
    for output, reward in [
        ([message("4 6")], 1),
        ([thought("1 1 or 2 2?"), message("4 6")], 1),
        ([message("4 6"), message("4 7")], 0),
        ([thought("4 6")], 0),
        ([message("4 6", role="user")], 0),
        ([message("I will call a tool."), tool_output], 0),
        ([], 0),
    ]:
        reply = verify(router, row | {"_ng_task_index": 3}, *output).json()
        assert (reply["reward"], reply["passed"], reply["mask_sample"]) == (reward, reward, False)
        assert reply.items() >= (row | {"_ng_task_index": 3}).items()
        assert reply["response"] == {"output": output}


def test_an_error_of_the_task_or_of_the_models_server_masks_the_sample(router, export):
    broken, sound = export(SUM | {"id": "broken", "task": {}}, SUM)
    for reply, words in [
        (verify(router, broken, message("4 6")), "total: Field required"),
        (verify(router, sound, status="failed"), "marked the response as failed"),
    ]:
        assert (reply.json()["reward"], reply.json()["mask_sample"]) == (0, True)
        assert words in reply.json()["failure_reason"]


def test_a_session_gets_its_own_name_back_and_a_cookie(router):
    seeded = router.http.post("/seed_session", json={"resources_session_id": "r", "task_data": {}})
    assert (seeded.json(), len(seeded.cookies)) == ({"resources_session_id": "r"}, 1)
    assert router.http.post("/seed_session", json={"id": "an agent's row"}).json() == {}


@pytest.mark.parametrize("route", ["/seed_session", "/verify", "/close_session"])
def test_the_routes_have_the_routers_token_and_size_limit(router, route):
    assert httpx.post(router.url + route, json={}, trust_env=False).status_code == 401
    assert router.http.post(route, json={"padding": "x" * 2**24}).status_code == 413


def test_a_full_queue_answers_429(router, export, tmp_path, eventually):
    log = tmp_path / "log"
    (row,) = export(SUM | {"reward": "probe.obey", "task": {"log": str(log)}})
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(verify, router, row, message(f"await {tmp_path / 'go'}"))
        eventually(lambda: log.exists() and "score" in log.read_text())
        refused = verify(router, row, message("pass"))
        (tmp_path / "go").touch()
    assert (refused.status_code, "Retry-After" in refused.headers) == (429, True)
    assert waiting.result().json()["reward"] == 1


def test_a_row_that_was_not_exported_is_refused_by_its_field(router):
    reply = verify(router, SUM, message("4 6"))
    assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", "magnon_verl"])


def test_a_multi_turn_task_is_not_exported(cli, jsonl, tmp_path):
    file = jsonl([{"id": "m", "env": "envs.sokoban", "prompt": "Play."}])
    done = cli("data", "export", file, "--format", "nemo-gym", "-o", "gym.jsonl")
    assert (done.returncode, "rows.jsonl:1: NeMo Gym takes single" in done.stderr) == (2, True)
    assert not (tmp_path / "gym.jsonl").exists()
