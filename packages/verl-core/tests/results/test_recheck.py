"""`magnon-verl recheck`. tests/training has a run that a real, weak testbench has misled."""

import json
import threading
from types import SimpleNamespace

import pytest

from magnon_verl.core import TaskRow
from magnon_verl.core.evaluation.recheck import BackgroundRechecks, Rechecker, some_passes
from magnon_verl.core.evaluation.results import Result, ResultFolder, digest
from magnon_verl.core.recipes.steering import StricterJudge

pytestmark = pytest.mark.usefixtures("probe", "empty_cache")

ANSWERS = {"a": "5", "b": "9", "c": "5", "d": "50"}


def task(id, **fields):
    payload = {"low": 0, "high": 10} | fields
    return TaskRow(id=id, reward="probe.range", prompt="?", task=payload, solution="4")


@pytest.fixture
def folder(tmp_path):
    """Three answers pass a range of 0 to 10."""
    with ResultFolder(tmp_path / "eval", {"model": "m"}) as results:
        results.resume([task(id) for id in ANSWERS])
        for id, answer in ANSWERS.items():
            passed = int(answer) <= 10
            verdict = {"status": "pass" if passed else "fail", "score": passed, "reason": "ok"}
            names = {"id": id, "task_id": id, "task_digest": digest(task(id)), "sample": 0}
            results.add(Result(**names, **verdict, response=answer))
    return results.path


@pytest.fixture
def recheck(command, folder):
    def run(*options):
        status, out, err = command("recheck", folder, "--json", "--workers", 1, *options)
        return status, json.loads(out) if out else err

    return run


def test_a_stricter_field_overturns_passes_and_the_report_shows_them(recheck, command, folder):
    before = (folder / "results.jsonl").read_bytes()
    status, found = recheck("--field", "high=6")
    assert (status, found["passes"], found["upheld"], found["tasks"]) == (1, 3, 2, {"b": 1})
    assert (folder / "results.jsonl").read_bytes() == before
    assert command("report", folder)[0] == 0
    assert "1 of 3 passes were overturned (33.3%)" in (folder / "report.html").read_text()


def test_another_task_file_judges_only_the_tasks_that_it_changes(recheck, jsonl):
    rows = [task("a", high=6), task("b")]
    status, found = recheck("--tasks", jsonl(row.model_dump(exclude_none=True) for row in rows))
    assert (status, found["passes"], found["share"]) == (0, 1, 0)


def test_a_judge_that_fails_the_solution_too_decides_nothing(recheck):
    status, found = recheck("--field", "high=1", "--limit", 2)
    assert (status, found["overturned"], found["undecided"], found["share"]) == (1, 0, 2, None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "would be the same as the first"),
        (("--field", "high=10"), "would be the same as the first"),
        (("--field", "hihg=6"), "no field hihg. They have: high, low"),
        (("--field", "high=many"), "fits no task"),
        (("--reward", "probe.two_numbers"), "fits no task"),
        (("--reward", "probe.absent"), "probe.absent"),
        (("--field", "high=6", "--name", "../x"), "use letters"),
    ],
)
def test_a_judge_that_could_find_nothing_is_refused(recheck, options, words):
    status, err = recheck(*options)
    assert (status, words in err) == (2, True), err


def passes(step):
    return [SimpleNamespace(task_id=id, step=step, status="pass", response="9") for id in "abc"]


def test_training_never_waits_for_a_judge_that_has_fallen_behind():
    judge = Rechecker(map(task, "abc"), {}, StricterJudge(task={"high": 6}))
    go_on, stored = threading.Event(), []
    background = BackgroundRechecks(
        judge, None, lambda found: go_on.wait() and stored.append(found)
    )
    for step in range(1, 21):
        background.add(some_passes(passes(step), 2, step))
    go_on.set()
    background.finish()
    assert 4 <= len(stored) <= 5
    assert [(finding.step, finding.status) for finding in stored[0]] == [(1, "fail")] * 2
