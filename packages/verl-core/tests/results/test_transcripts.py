"""`magnon-verl transcripts`, on runs and on evaluations."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from magnon_verl.core.evaluation.transcripts import Query, Samples


def tags(number):
    return {"level": number % 2}


@pytest.fixture
def search(command):
    def run(folder, options):
        status, out, err = command("transcripts", folder, "--json", *options.split())
        assert status == 0, err
        return [json.loads(line) for line in out.splitlines()]

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--task task1", "1:task1 1:task1 2:task1 2:task1"),
        ("--task *2 --step 2-", "2:task2"),
        ("--tag level=0 --status pass", "1:task0 2:task0 2:task0"),
        ("--reason truncated --reason cpu_limit", "1:task1 2:task2"),
        ("--step -1 --text ANSWER --status fail", "1:task0 1:task1 1:task1"),
        ("--text it.2", "2:task2"),
        ("--text WAS --step 2", "2:task1"),
        ("--text mismatch", ""),
        ("--limit 1", "1:task0"),
    ],
)
def test_every_option_narrows_a_runs_samples(make_run, search, options, expected):
    found = search(make_run(["PF FT", "PP PF S"], tags=tags).path, f"--split train {options}")
    assert " ".join(f"{sample['step']}:{sample['task_id']}" for sample in found) == expected


def test_an_evaluation_is_searched_in_the_same_way(make_evaluation, search):
    (found,) = search(make_evaluation("PF PF", tags=tags), "--tag level=1 --text was")
    assert [message["content"] for message in found["messages"]] == ["Design it.1", "answer F1"]
    assert (found["step"], found["tags"]) == (None, {"level": 1})


def test_counts_cover_every_split(make_run, search):
    (found,) = search(make_run(["PF PF"]).path, "--count --status pass")
    assert {row["split"]: row["samples"] for row in found["by_reason"]} == {"train": 2, "test": 4}


def test_an_answer_cannot_control_the_terminal(make_evaluation, command):
    text = "\x1b[2J\x07\u202e\rend"
    sample = {"response": text, "feedback": text, "reason": text}
    a, b = (make_evaluation(s, sample=sample, tags=lambda n: {text: n}) for s in ("F P", "P P"))
    for arguments in (("transcripts", a), ("transcripts", a, "--count"), ("compare", a, b)):
        out = command(*arguments)[1]
        assert r"\x1b[2J" in out
        assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--step 5-2", "a range such as"),
        ("--tag level", "NAME=VALUE"),
        ("--tag colour=red", "The tags are: level"),
        ("--status passed", "choose among pass, fail"),
        ("--split dev", "It has: train, test"),
    ],
)
def test_a_search_that_cannot_be_meant_is_refused(make_run, command, options, words):
    status, _, err = command("transcripts", make_run(["PF"], tags=tags).path, *options.split())
    assert (status, words in err) == (2, True), err


TEXT = st.text('aZéİK"\\/\n\t\x00\x7f\u2028😀', max_size=6)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(before=TEXT, text=TEXT.filter(bool), after=TEXT)
def test_the_quick_test_on_raw_lines_never_hides_a_sample(make_evaluation, before, text, after):
    sample = {"response": before + text + after, "task_id": text, "reason": text}
    source = Samples(make_evaluation("F", sample=sample))
    assert len(list(source.search(Query(tasks=[text], reasons=[text], text=text)))) == 1
