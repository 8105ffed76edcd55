"""The curriculum's choices, and the recipe sections that steer a run."""

from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from magnon_verl.core import InputError, TaskRow
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.recipes.steering import CurriculumOptions
from magnon_verl.core.runs import RunWriter, SampleRecord
from magnon_verl.core.trainer.launch.preparation import prepare
from magnon_verl.core.trainer.rollout.curriculum import Curriculum

CHANCES = {"easy": 1.0, "useful": 0.5, "hard": 0.0}
SIZES = {"easy": 40, "useful": 20, "hard": 40}


def tasks(tagged=True):
    return [
        TaskRow(id=f"{kind}-{number}", reward="r", tags={"family": kind} if tagged else {})
        for kind, size in SIZES.items()
        for number in range(size)
    ]


def group(step, id, rewards):
    return [
        SampleRecord.model_construct(
            step=step,
            group=id,
            task_id=id,
            status="error" if reward is None else "pass" if reward else "fail",
            reward=reward,
        )
        for reward in rewards
    ]


def train(curriculum, rows, steps, chances=CHANCES):
    """The samples of these steps, at eight groups of eight."""
    history = []
    for step in steps:
        rng, ids = Random(step), [rows[curriculum.draw()].id for _ in range(8)]
        assert len(set(ids)) == 8
        groups = [
            group(step, id, [float(rng.random() < chances[id.split("-")[0]]) for _ in range(8)])
            for id in ids
        ]
        curriculum.observe(step, groups)
        history += [sample for samples in groups for sample in samples]
    return history


def share(history, kind):
    return Counter(sample.task_id.split("-")[0] for sample in history)[kind] / len(history)


def make(rows, seed=0, **options):
    return Curriculum(rows, CurriculumOptions(enabled=True, **options), seed)


def test_tags_let_it_find_the_useful_tasks_before_it_has_tried_them_all():
    tagged, bare = (train(make(rows), rows, range(1, 11)) for rows in (tasks(), tasks(False)))
    assert share(tagged, "useful") > 0.55 > share(bare, "useful")


def test_without_tags_it_learns_task_by_task_and_sets_the_others_aside():
    rows = tasks(False)
    curriculum = make(rows, retry_after=1000)
    history = train(curriculum, rows, range(1, 121))
    assert share(history[-640:], "useful") > 0.95
    pools = curriculum.metrics()
    assert (pools["curriculum/too_easy"], pools["curriculum/too_hard"]) == pytest.approx(
        (0.4, 0.4), abs=0.02
    )
    assert sum(pools.values()) == pytest.approx(1)


def test_tasks_that_were_too_hard_are_taken_up_once_they_can_be_solved():
    rows = tasks()
    curriculum = make(rows, retry_after=10)
    assert share(train(curriculum, rows, range(1, 61))[-640:], "hard") < 0.1
    later = train(curriculum, rows, range(61, 121), CHANCES | {"hard": 0.5, "useful": 1})
    assert share(later[-640:], "hard") > 0.8


def test_a_task_is_set_aside_for_exactly_the_steps_that_the_recipe_says():
    curriculum, aside = make(tasks()[:1], set_aside_after=2, retry_after=3), []
    for step in range(1, 7):
        curriculum.observe(step, [group(step, "easy-0", [1, 1])] if step <= 2 else [])
        aside.append(curriculum.metrics()["curriculum/too_easy"])
        assert curriculum.draw() == 0  # there is no other
    assert aside == [0, 1, 1, 1, 0, 0]


@pytest.mark.parametrize("rewards", [[None, None, 0], [0.6, 0.9]], ids=["errors", "graded passes"])
def test_a_task_is_not_set_aside_for(rewards):
    curriculum = make(tasks()[:1], set_aside_after=1)
    curriculum.observe(1, [group(1, "easy-0", rewards)])
    pools = curriculum.metrics()
    assert pools["curriculum/too_easy"] == pools["curriculum/too_hard"] == 0


@settings(max_examples=15)
@given(stop=st.integers(0, 20), seed=st.integers(0, 99))
def test_a_resumed_curriculum_draws_what_the_first_would_have(stop, seed):
    rows = tasks()
    first, resumed = (make(rows, seed, retry_after=4) for _ in range(2))
    resumed.replay(train(first, rows, range(1, stop + 1)))
    rest = range(stop + 1, stop + 6)
    assert train(resumed, rows, rest) == train(first, rows, rest)


@pytest.fixture
def recipe(tmp_path, jsonl, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("one", "two"):
        rows = [{"id": f"{name}{n}", "reward": "format", "prompt": f"{name} {n}"} for n in range(9)]
        jsonl(rows, f"{name}.jsonl")
    jsonl([{"id": "t", "reward": "absent", "prompt": "p"}], "unknown.jsonl")
    (tmp_path / "r.yaml").write_text(
        "base_model: owner/model\ndataset: one.jsonl\ntraining: {prompts_per_step: 2}\n"
    )
    return lambda overrides: load_recipe("r.yaml", overrides)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"validation.samples": 4, "validation.temperature": 0}, "all be the same"),
        ({"validation.select_by": "bench"}, "choose among test"),
        ({"validation.sets.test": "two.jsonl"}, "the run's own tasks"),
        ({"validation.sets": {"a/b": "two.jsonl"}}, "pattern"),
        ({"validation.sets.b": "absent.jsonl"}, "validation.sets.b: .*absent.jsonl"),
        ({"validation.sets.b": "unknown.jsonl"}, "absent"),
        ({"validation.min_improvement": 0.1}, "without `patience`"),
        ({"curriculum.retry_after": 5}, "without `enabled: true`"),
        ({"curriculum.enabled": True, "algorithm": "sft"}, "samples no answers"),
        ({"recheck.reward": "format"}, "without `per_step`"),
        ({"recheck.per_step": 4}, "recheck: The stricter judge would be the same"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_before_training(recipe, overrides, words):
    with pytest.raises(InputError, match=words):
        prepare(recipe(overrides), RunWriter("run"), dry_run=True)


def test_the_rows_of_a_mix_are_tagged_with_their_source(recipe):
    run = RunWriter("run")
    prepare(recipe({"dataset": ["one.jsonl", "two.jsonl"]}), run, dry_run=True)
    for split in ("train", "test"):
        rows = map(TaskRow.model_validate_json, run.tasks_file(split).read_text().splitlines())
        assert {(row.id[:3], row.tags["mix"]) for row in rows} == {
            ("one", "one.jsonl"),
            ("two", "two.jsonl"),
        }


def test_a_source_of_a_mix_that_is_all_held_out_gets_a_warning(recipe, jsonl, caplog):
    jsonl([{"id": "s", "reward": "format", "prompt": "p"}], "single.jsonl")
    prepare(recipe({"dataset": ["one.jsonl", "single.jsonl"]}), RunWriter("run"), dry_run=True)
    assert "Source 2 of the mix has no task left to train on." in caplog.text
