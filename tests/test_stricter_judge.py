"""Core's stricter judge, on the rewards and environments of the extensions."""

from types import SimpleNamespace

from magnon_verl.core import TaskRow
from magnon_verl.core.evaluation.recheck import Rechecker
from magnon_verl.core.recipes.steering import StricterJudge

RIGHT = "module top(input [15:0] a, output y); assign y = a[0]; endmodule"
WRONG = RIGHT.replace("a[0]", "a[1]")
TASK = {"top": "top", "reference": RIGHT, "seed": 7}


def answer(response, step=1):
    return SimpleNamespace(task_id="t", step=step, status="pass", response=response)


def test_each_step_is_judged_with_a_new_seed_that_repeats(scorer, monkeypatch):
    judge = Rechecker([TaskRow(id="t", reward="volterra.equiv", task=TASK)], {}, StricterJudge())
    seeds, submit = [], scorer.submit
    monkeypatch.setattr(scorer, "submit", lambda row: seeds.append(row.task["seed"]) or submit(row))
    findings = judge.check([answer(RIGHT, step) for step in (1, 2, 1)], scorer)
    assert [finding.status for finding in findings] == ["pass"] * 3
    assert len({TASK["seed"], *seeds}) == 3
    assert seeds[0] == seeds[2]


def test_an_episode_is_judged_by_its_last_turn_if_that_earned_the_pass(scorer):
    row = TaskRow(id="t", env="envs.repair", task=TASK | {"reward": "volterra.equiv"})
    judge = Rechecker([row], {}, StricterJudge(task={"require_proof": True}))
    findings = judge.check([answer((WRONG, RIGHT)), answer((RIGHT, "I am sure."))], scorer)
    assert [finding.reason for finding in findings] == ["proved", "not_last_turn"]
