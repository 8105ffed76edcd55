import json

import pytest
from pydantic import BaseModel, model_validator

from magnon_verl.core import Task, TaskRow, Verdict, WrongAnswer
from magnon_verl.core.data import audit, unread_fields
from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.core.trainer.launch.tasks import gather_tasks

FORMAT = TaskRow(id="t", reward="format", solution="right")
RANGE = {"low": 5, "high": 5}


@pytest.fixture(scope="module", autouse=True)
def scorer(probe):
    with Scorer(workers=1, cache=False) as scorer:
        yield scorer


def unread(task, reward="probe.range"):
    return [str(f) for f in unread_fields.unread_fields(TaskRow(id="t", reward=reward, task=task))]


def test_a_misspelt_field_is_named_with_the_likely_one(scorer):
    row = TaskRow(id="t", reward="probe.range", task=RANGE | {"hihg": 4}, solution="5")
    assert Auditor(scorer).audit(row).problems == (
        "unread_field: no reward reads the task's field `hihg` (did you mean `high`?)",
    )


def test_a_field_is_read_if_any_of_the_rewards_reads_it():
    task = RANGE | {"total": 3, "only_if": {}}
    assert unread(task) == ["no reward reads the task's field `total`"]
    assert unread(task, {"probe.range": 1, "probe.two_numbers": 0}) == []
    assert unread(task, "no.such.reward") == []


def test_nested_fields_and_fields_that_a_validator_renames_are_told_apart(monkeypatch):
    class Port(BaseModel):
        width: int = 1

    class Ports(Task):
        ports: list[Port]
        top: str = ""

        @model_validator(mode="before")
        @classmethod
        def _module_is_top(cls, given):
            return given | {"top": given.get("module", "")}

    monkeypatch.setattr(unread_fields, "_task_types", lambda row: [Ports])
    (found,) = unread({"module": "m", "ports": [{"width": 2}, {"widht": 3}, {"widht": 4}]})
    assert "`ports.widht` (did you mean `width`?)" in found


def test_score_warns_once_and_goes_on(cli, jsonl):
    row = {"reward": "probe.range", "task": RANGE | {"hihg": 4}, "response": "5"}
    result = cli("score", jsonl([row | {"id": str(n)} for n in range(3)]), "--workers", 1)
    assert [json.loads(line)["status"] for line in result.stdout.splitlines()] == ["pass"] * 3
    assert result.stderr.count("`hihg`") == 1


def test_training_warns_once(jsonl, caplog):
    row = {"reward": "probe.range", "task": RANGE | {"hihg": 4}}
    file = jsonl([row | {"id": str(n), "prompt": f"Say {n}."} for n in range(10)])
    fields = {"dataset": {"path": str(file)}, "training": {"prompts_per_step": 2}}
    gather_tasks(
        Recipe.model_validate({"name": "r", "algorithm": "grpo", "base_model": "m", **fields})
    )
    assert caplog.text.count("`hihg`") == 1


@pytest.mark.parametrize(
    ("empty", "lazy", "near_misses", "problems"),
    [
        (0, 0.1, [0, 0.5, 0.9], []),
        (0, 0, [0, 0, 0], []),
        (0, 0.3, [0, 0.2, 0.9], ["lazy_answer_outscores"]),
        (0.1, 0.1, [0.5], ["empty_answer_earns"]),
        (0, 0.3, [], []),
    ],
)
def test_the_audit_checks_how_wrong_answers_rank(
    scorer, monkeypatch, empty, lazy, near_misses, problems
):
    def wrong(*scores):
        return [WrongAnswer(f"scores {score}", "an answer") for score in scores]

    def verdict(task, response):
        score = float(response.split()[1]) if response.startswith("scores") else empty
        return Verdict.passed() if response == "right" else Verdict.fail("wrong", score=score)

    monkeypatch.setattr(type(scorer.plan(FORMAT).lead.reward), "score", staticmethod(verdict))
    monkeypatch.setattr(
        audit.Auditor, "_wrong_answers", lambda *_: (wrong(lazy), wrong(*near_misses))
    )
    assert [problem.split(":")[0] for problem in Auditor(scorer).audit(FORMAT).problems] == problems
