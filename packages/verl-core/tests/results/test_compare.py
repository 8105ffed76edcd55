"""`magnon-verl compare`: its figures, its interval, and what it says about unequal sides."""

import json
from random import Random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core.evaluation.results import read_results, summarise
from magnon_verl.core.evaluation.statistics import paired_interval


@pytest.fixture
def compare(command):
    def run(*arguments):
        status, out, err = command("compare", *arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def test_tasks_are_paired_and_count_once_each(make_evaluation, compare):
    found = compare(make_evaluation("FF PP PF PF FF"), make_evaluation("PP FP PF PP FF"))
    assert (found["a"], found["b"], found["difference"]) == pytest.approx((0.4, 0.6, 0.2))
    assert (found["gained"], found["lost"]) == (["task0", "task3"], ["task1"])
    assert found["interval"][0] < 0 < 0.2 < found["interval"][1]
    assert found["caveats"] == []


def test_pairing_shows_a_gain_that_separate_intervals_would_hide(make_evaluation, compare):
    a, b = make_evaluation("P " * 45 + "F " * 55), make_evaluation("P " * 55 + "F " * 45)
    first, second = (summarise(read_results(side)).pass_at_k[1] for side in (a, b))
    assert second.low < first.high
    assert compare(a, b)["interval"][0] > 0
    assert compare(b, a)["interval"][1] < 0


def test_the_text_says_where_the_gain_is_and_shows_both_answers(make_evaluation, command):
    def tags(number):
        return {"level": 10 if number < 20 else 2, "name": f"n{number}"}

    a, b = make_evaluation("F " * 40, tags=tags), make_evaluation("P " * 20 + "F " * 20, tags=tags)
    lines = [" ".join(line.split()) for line in command("compare", a, b)[1].splitlines()]
    assert "B is better than A on tasks like these." in lines
    start = lines.index("level tasks A B B - A 95% interval")
    assert lines[start + 1].startswith("2 20 0.0% 0.0% +0.0")
    assert lines[start + 2].startswith("10 20 0.0% 100.0% +100.0")
    assert "answer F0 | answer P0" in lines
    assert not any(line.startswith("name ") for line in lines)
    assert "n39" in command("compare", a, b, "--by", "name")[1]


def test_tasks_of_one_origin_are_one_observation(make_evaluation, compare):
    sides = ("F " * 40, "P " * 10 + "F " * 30)
    singly = compare(*map(make_evaluation, sides))
    together = compare(*(make_evaluation(s, tags=lambda n: {"origin": n // 10}) for s in sides))
    assert (together["origins"], together["difference"]) == (4, singly["difference"])
    assert together["interval"][0] < 0 < singly["interval"][0]


@pytest.mark.parametrize(
    ("groups", "options", "about", "words"),
    [
        ("P F P", {}, "tasks", "Only B has a verdict on the task task2"),
        ("P F", {"prompt": "Other."}, "tasks", "differ between A and B in 2 tasks"),
        ("P F", {"setup": {"temperature": 0}}, "sampling", "temperature differ: 1.0 in A, 0 in B"),
        ("P F", {"setup": {"system_prompt": "Hi"}}, "sampling", 'null in A, "Hi" in B'),
        ("PP FF", {}, "sampling", "samples for each task differ: 1 in A, 2 in B"),
        ("P F", {"setup": {"set": {"sim.x": 1}}}, "rewards", "(--set) differ"),
        ("P F", {"versions": {"sim": {"icarus": "13"}}}, "rewards", "icarus in sim"),
        ("PE F", {}, "errors", "1 of B's samples could not be judged"),
    ],
)
def test_whatever_else_differs_is_named(make_evaluation, compare, groups, options, about, words):
    a = make_evaluation("P F", versions={"sim": {"icarus": "12"}})
    found = compare(a, make_evaluation(groups, **options))
    ((kind, text),) = [(caveat["about"], caveat["text"]) for caveat in found["caveats"]]
    assert (kind, words in text, found["difference"]) == (about, True, 0), text


def test_another_seed_model_or_tag_is_no_caveat(make_evaluation, compare):
    b = make_evaluation("P F", setup={"seed": 1, "model": "n"}, tags=lambda n: {"level": n})
    found = compare(make_evaluation("P F"), b)
    assert (found["caveats"], list(found["by_tag"])) == ([], ["level"])


def test_a_task_that_could_not_be_judged_is_not_lost(make_evaluation, compare):
    found = compare(make_evaluation("P P"), make_evaluation("P E"))
    assert (found["lost"], found["difference"], found["tasks"]) == ([], 0, 1)


def test_a_run_is_compared_with_itself_another_run_or_an_evaluation(
    make_run, make_evaluation, compare
):
    run = make_run(["PF"] * 3, tags=lambda n: {"level": n % 2}).path
    found = compare(run)
    assert found == compare(f"{run}@0", f"{run}@3") == compare(f"{run}@first", run)
    assert (found["difference"], found["gained"]) == (0.5, ["task1", "task2"])
    assert found["by_tag"]["level"]["1"]["difference"] == 0.5
    assert "flatters" in compare(f"{run}@0", f"{run}@best")["caveats"][0]["text"]
    assert compare(run, make_run(["PF"]).path)["difference"] == 0
    assert compare(run, make_evaluation("F F F F"))["difference"] == -0.75


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_folder_of_the_first_release_is_compared_and_reported(
    make_evaluation, compare, command, tmp_path, encoding
):
    """It has no tags and no copy of its tasks, and its digest covers the task's tags."""
    manifest = {"format_version": 1, "setup": {"model": "m", "temperature": 1.0}}
    result = {"id": "task0/0", "task_id": "task0", "task_digest": "c4b44e33ab8c48fc", "sample": 0}
    result |= {"status": "fail", "score": 0.0, "reason": "mismatch", "response": "x"}
    for name, fields in {"eval.json": manifest, "results.jsonl": result}.items():
        (tmp_path / name).write_text(json.dumps(fields) + "\r\n", encoding)
    found = compare(tmp_path, make_evaluation("P", tags=lambda n: {"level": n}))
    assert (found["gained"], found["caveats"]) == (["task0"], [])
    assert command("report", tmp_path)[0] == 0


def test_bad_input_is_named(make_run, make_evaluation, command, tmp_path):
    run, folder = make_run(["PF"]).path, make_evaluation("P")
    for arguments, words in {
        (folder,): "Give a second",
        (folder, tmp_path / "absent"): "is not a run directory or an evaluation",
        (f"{run}@7", run): "no validation at step 7. Choose among: 0, 1, first",
        (f"{folder}@1", run): "has no steps",
        (run, "--split", "bench"): "has no split bench",
        (run, "--split", "train"): "compare on `test`",
        (run, "--by", "level"): "no task has this tag",
        (folder, make_evaluation("E")): "no judged samples",
        (folder, make_evaluation("P", sample={"task_id": "x"})): "no task in common",
    }.items():
        status, _, err = command("compare", *arguments)
        assert (status, words in err) == (2, True), err


def test_a_benchmarks_own_verdict_stands_beside_ours(make_evaluation):
    folder = make_evaluation("F F P", sample={"benchmark_passed": True})
    estimates = summarise(read_results(folder)).estimates
    assert {name: found.value for name, found in estimates.items()} == {
        "pass@1": pytest.approx(1 / 3),
        "benchmark's own pass@1": 1,
    }


@pytest.mark.parametrize(
    ("origins", "tasks", "samples"), [(30, 1, 1), (150, 1, 1), (40, 1, 8), (20, 5, 2)]
)
def test_the_interval_covers_the_truth_about_95_times_in_100(origins, tasks, samples):
    """An origin's chance to pass is uniform for A, and its square root for B: 1/2 against 2/3."""
    rng = Random(0)

    def rate(chance):
        return sum(rng.random() < chance for _ in range(samples)) / samples

    def covers():
        chances = [rng.random() for _ in range(origins)]
        changes = [[rate(chance**0.5) - rate(chance) for _ in range(tasks)] for chance in chances]
        low, high = paired_interval(changes)
        return low <= 1 / 6 <= high

    assert 0.935 <= fmean(covers() for _ in range(1500)) <= 0.98


@given(st.lists(st.lists(st.floats(-1, 1), min_size=1, max_size=4), min_size=1, max_size=20))
def test_the_interval_holds_the_difference_and_mirrors_when_sides_swap(clusters):
    low, high = paired_interval(clusters)
    mean = fmean(change for cluster in clusters for change in cluster)
    assert -1 <= low <= mean + 1e-12
    assert mean - 1e-12 <= high <= 1
    swapped = paired_interval([[-change for change in cluster] for cluster in clusters])
    assert swapped == pytest.approx((-high, -low))
