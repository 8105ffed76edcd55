import os
import pickle
import subprocess
import sys

import pytest

from magnon_verl.core import InfrastructureError, InputError
from magnon_verl.core.api import TrlReward, score, trl_rows
from magnon_verl.core.testing import check_generator, check_tasks

SUM = {"reward": "probe.two_numbers", "task": {"total": 10}}


def test_a_scaffolded_package_installs_and_passes_its_own_tests(cli, tmp_path):
    assert cli("new", "my-checks").returncode == 0
    site, package = tmp_path / "site", tmp_path / "my-checks"
    install = ["uv", "pip", "install", "-q", "--offline", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", site, package], check=True, cwd=tmp_path)
    env = os.environ | {"PYTHONPATH": str(site)}
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=package, env=env, capture_output=True, text=True
    )
    assert "2 passed" in tests.stdout, tests.stdout
    load = "from magnon_verl.core.recipes import *; load_recipe('grpo_my_checks_v1')"
    subprocess.run([sys.executable, "-c", load], env=env, check=True)
    again = cli("new", "my-checks")
    assert (again.returncode, "already exists" in again.stderr) == (2, True)


@pytest.mark.parametrize("name", ["9lives", "a b", "class", "json", "../up", "trailing-", "a--b"])
def test_a_name_that_cannot_be_imported_is_refused(cli, tmp_path, name):
    assert cli("new", name).returncode == 2
    assert not any(tmp_path.iterdir())


def test_the_kit_passes_a_sound_reward(probe):
    check_tasks([SUM | {"id": "t", "solution": "4 and 6"}])
    check_generator("probe.two_numbers")


@pytest.mark.parametrize(
    ("row", "finding"),
    [
        (SUM | {"solution": "4 and 7"}, "solution_fails"),
        ({"reward": "probe.obey", "solution": "pass"}, "trivial_answer_passes"),
        ({"reward": "probe.range", "task": {"low": 5, "high": 5}, "solution": "5"}, "docstring"),
        ({"reward": "probe.brittle", "solution": "42"}, "verifier_crash"),
        ({"reward": "probe.brittle", "solution": "42"}, "unfinished reasoning gets pass"),
        ({"reward": "probe.brittle", "solution": "42"}, "outside the declared"),
        (SUM, "a solution with each"),
    ],
)
def test_the_kit_finds_what_is_wrong(probe, row, finding):
    with pytest.raises(AssertionError, match=finding):
        check_tasks([row | {"id": "t"}])


def test_score_takes_plain_rows_and_names_a_bad_one(probe):
    verdicts = score(SUM | {"response": text} for text in ("4 6", "4 7"))
    assert [(verdict.id, verdict.status) for verdict in verdicts] == [("0", "pass"), ("1", "fail")]
    with pytest.raises(InputError, match="Sample 1: response"):
        score([SUM | {"response": ""}, SUM])
    with pytest.raises(InputError, match="Sample 0: Unknown reward"):
        score([{"reward": "missing", "response": ""}])


def test_a_trl_reward_scores_text_and_chats_with_none_for_an_error(probe, jsonl):
    rows = [
        SUM | {"id": "a", "prompt": "Add."},
        SUM | {"id": "b", "prompt": "Add.", "reward": {"probe.two_numbers": 3, "format": 1}},
        SUM | {"id": "c", "prompt": "Add."},
        SUM | {"id": "d", "prompt": "Add.", "task": {}},
    ]
    table = trl_rows(jsonl(rows))
    columns = {key: [row[key] for row in table] for key in table[0]}
    from_a_tool = [{"role": "assistant", "content": "?"}, {"role": "tool", "content": "4 6"}]
    completions = ["4 6", [{"role": "assistant", "content": "4 6"}], from_a_tool, "4 6"]
    reward = TrlReward()
    assert reward(prompts=[], completions=completions, **columns) == [1.0, 0.75, 0.0, None]
    reward.close()


def test_a_batch_of_one_broken_task_is_skipped_but_a_run_of_them_stops_training(probe):
    reward = TrlReward("probe.two_numbers")
    assert reward.__name__ == "probe.two_numbers"
    for _ in range(2):
        assert reward(["4 6"], task=[{"total": 10, "other": None}]) == [1.0]
        for _ in range(4):
            assert reward(["4 6"] * 2, task=[{}] * 2) == [None, None]
    with pytest.raises(InfrastructureError, match="total"):
        reward(["4 6"], task=[{}])
    reward.close()


def test_a_trl_reward_stops_training_at_once_if_the_verifier_is_gone(probe):
    reward = TrlReward("probe.two_numbers", cache=False)
    reward.close()
    with pytest.raises(InfrastructureError):
        reward(["4 6"], task=[{"total": 10}])


def test_a_trl_reward_takes_a_tasks_fields_from_columns_and_survives_pickling(probe):
    reward = pickle.loads(pickle.dumps(TrlReward("probe.two_numbers", workers=1)))
    as_trl = {"prompts": ["Add."], "completion_ids": [[1]], "trainer_state": object()}
    assert reward(completions=["4 6"], total=[10], log_metric=print, **as_trl) == [1.0]
    with pytest.raises(InputError, match="or the columns: total"):
        reward(completions=["4 6"], **as_trl)
    reward.close()


def test_a_trl_reward_sees_reasoning_that_trl_has_parsed_out():
    reward = TrlReward("format", settings={"format": {"reasoning": "required"}})
    answer = {"role": "assistant", "content": "```\nx\n```"}
    only_a_draft = {"role": "assistant", "content": "", "reasoning_content": answer["content"]}
    completions = [[answer | {"reasoning_content": "Hm."}], [answer], [only_a_draft]]
    assert reward(completions) == [1, 0, 0]
    reward.close()
