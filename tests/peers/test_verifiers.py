"""Task files under verifiers' own commands."""

import json
import subprocess

import pytest
from verdict_checks import assert_same_outcome

from magnon_verl.core.api import score
from magnon_verl.core.data.generate import generate

pytestmark = pytest.mark.peer


@pytest.fixture
def vf_eval(peer, model, tmp_path):
    def run(file, *options):
        command = [
            *(peer("verifiers") / "bin" / "vf-eval", "magnon-verl-tasks"),
            *("--env.taskset.path", file, "--model", "mock", "--client.base-url", model.url),
            *("--no-push", "--no-rich", "--run.name", "run", "--clean", *options),
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1800)

    return run


def traces_of(done, folder):
    assert done.returncode == 0, done.stderr[-4000:]
    lines = (folder / "outputs" / "run" / "traces.jsonl").read_text().splitlines()
    episodes = [json.loads(line) for line in lines]
    assert all(episode["traces"] for episode in episodes), episodes
    return {episode["task"]["data"]["id"]: episode["traces"][0] for episode in episodes}


def assert_same(traces, verdicts):
    assert traces.keys() == verdicts.keys()
    for id, verdict in verdicts.items():
        trace = traces[id]
        found = trace["info"]["verdict"]
        assert_same_outcome(found, verdict)
        assert trace["ok"] == (verdict.status != "error")
        assert (trace["rewards"].get("verdict") or {}).get("score") == verdict.score


def test_single_turn_tasks_get_the_verdicts_of_score(
    vf_eval, task_file, expected, router, tmp_path
):
    assert_same(traces_of(vf_eval(task_file), tmp_path), expected)


def test_episodes_get_the_verdicts_of_score(vf_eval, model, tmp_path):
    rows = [
        row.with_system_prompt(row.id)
        for name in ("envs.sokoban", "envs.math")
        for _, row in generate(name, train_size=3, test_size=0, options={"multi_turn": True})
    ]
    turns = {row.id: row.solution for row in rows}
    # These two say something useless, and then find their context full.
    turns[rows[0].id] = ("<answer>Nowhere</answer>",)
    turns[rows[3].id] = ("Let me think.",)
    (tmp_path / "episodes.jsonl").write_text("".join(row.to_json() + "\n" for row in rows))

    def answer(chat):
        script = turns[chat[0]["content"].split("\n\n")[1]]
        taken = sum(message["role"] == "assistant" for message in chat)
        return script[taken] if taken < len(script) else None

    model.answer = answer
    (tmp_path / "system.txt").write_text("Be brief.")
    done = vf_eval("episodes.jsonl", "--env.taskset.system-prompt", "system.txt")
    verdicts = {verdict.id: verdict for verdict in score(r.answered(turns[r.id]) for r in rows)}
    assert [verdict.status for verdict in verdicts.values()].count("pass") == 4
    assert_same(traces_of(done, tmp_path), verdicts)
    longest = [message["role"] for message in max(model.chats, key=len)]
    assert longest[:4] == ["system", "user", "assistant", "user"]


def test_an_unknown_reward_is_refused_before_the_model_is_called(vf_eval, model, tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"id": "a", "reward": "formt", "prompt": "Go."}\n')
    done = vf_eval("bad.jsonl")
    assert (done.returncode, model.chats) == (1, [])
    assert "bad.jsonl:1: " in done.stderr.splitlines()[-1]
