"""Recipes, the tasks that they gather, and the hardware that they ask for."""

import json

import pytest

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.trainer.launch.command import mock_mode
from magnon_verl.core.trainer.launch.hardware import choose_hardware
from magnon_verl.core.trainer.launch.preparation import with_environment
from magnon_verl.core.trainer.launch.tasks import gather_tasks

RECIPE = """
base_model: some/model
dataset: {generator: some.generator, options: {level: 1}}
training: {learning_rate: 1e-6, prompts_per_step: 4}
reward_aliases: {style_weight: format.weight}
reward_config: {style_weight: 0.3}
"""


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "base.yaml").write_text(RECIPE)
    return lambda overrides=None: load_recipe(tmp_path / "base.yaml", overrides)


def rows(prefix, count):
    return [
        {"id": f"{prefix}{n}", "reward": "format", "prompt": f"{prefix} {n}", "task": {}}
        for n in range(count)
    ]


def test_an_override_changes_one_key_and_keeps_its_neighbours(recipe):
    training = recipe({"training": {"max_steps": 7}, "training.rollout_n": 3}).training
    assert (training.max_steps, training.rollout_n, training.learning_rate) == (7, 3, 1e-6)


def test_a_recipe_extends_the_file_beside_it(recipe, tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\ntraining: {max_steps: 3}\n")
    mine = load_recipe(tmp_path / "mine.yaml")
    assert (mine.name, mine.base_model) == ("mine", "some/model")
    assert (mine.training.max_steps, mine.training.prompts_per_step) == (3, 4)


def test_a_recipe_that_extends_itself_is_refused(tmp_path):
    (tmp_path / "loop.yaml").write_text("extends: loop.yaml\n")
    with pytest.raises(InputError, match="circle"):
        load_recipe(tmp_path / "loop.yaml")


def test_a_path_takes_the_place_of_the_generator_and_its_options(recipe):
    dataset = recipe({"dataset": "tasks.jsonl"}).dataset
    assert (dataset.path, dataset.generator, dataset.options) == ("tasks.jsonl", None, {})


def test_of_an_alias_and_its_setting_the_later_wins(recipe):
    assert recipe().reward_weights == {"format": 0.3}
    assert recipe({"reward_config.format.weight": 2}).reward_weights == {"format": 2}


def test_verl_settings_stay_flat(recipe):
    given = {"verl": {"data": {"shuffle": False}}, "+verl.trainer.new": 1}
    assert recipe(given).verl == {"data.shuffle": False, "+trainer.new": 1}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"max_steps": 3}, "Did you mean training.max_steps"),
        ({"training.max_step": 3}, "Did you mean training.max_steps"),
        ({"actor_rollout_ref.x": 3}, "start with `verl.`"),
        ({"training.rollout_n": 1}, "2 or more"),
        ({"training.learning_rate": float("nan")}, "training.learning_rate"),
        ({"training.learning_rate": float("inf")}, "training.learning_rate"),
        ({"training.truncated": "skip"}, "'fail', 'mask' or 'penalty'"),
        ({"reward_config.stile_weight": 1}, "Did you mean style_weight"),
        ({"reward_config.style_weight": -1}, "0 or more"),
        ({"reward_config.style_weight": 0}, "above zero"),
        ({"reward_router": "localhost:8561"}, "http://"),
        ({"dataset": "tasks.jsonl", "dataset.options.level": 2}, "no effect without a `generator`"),
        ({"training.seed": 2**64}, "training.seed"),
    ],
)
def test_a_mistake_is_named(recipe, overrides, message):
    with pytest.raises(InputError, match=message):
        recipe(overrides)


def test_a_file_without_a_test_split_has_whole_prompts_held_out(recipe, jsonl):
    twice = rows("a", 20) + [row | {"id": "again-" + row["id"]} for row in rows("a", 20)]
    splits = gather_tasks(recipe({"dataset": str(jsonl(twice))})).splits
    train, test = ({row.prompt for row in splits[name]} for name in ("train", "test"))
    assert (len(train), len(test), train & test) == (16, 4, set())
    assert len(splits["train"]) + len(splits["test"]) == 40


def test_held_out_prompts_that_are_also_trained_on_get_a_warning(recipe, jsonl, caplog):
    train, test = jsonl(rows("a", 8), "a.jsonl"), jsonl(rows("a", 2) + rows("b", 3), "b.jsonl")
    gather_tasks(recipe({"dataset": str(train)}))
    assert not caplog.text
    gather_tasks(recipe({"dataset": str(train), "dataset.test_path": str(test)}))
    assert "2 of 5 held-out tasks have the prompt of a training task" in caplog.text


def test_a_mix_gives_each_source_its_share_and_loses_no_row(recipe, jsonl):
    mix = [
        {"path": str(jsonl(rows("a", 30), "a.jsonl")), "weight": 1},
        {"path": str(jsonl(rows("b", 7), "b.jsonl")), "weight": 2},
    ]
    test = str(jsonl(rows("t", 2)))
    tasks = gather_tasks(recipe({"dataset": mix, "dataset.test_path": test}))
    written = [json.loads(line) for line in tasks.text("train").splitlines()]
    shares = [sum(row["repeats"] for row in written if row["id"][0] == name) for name in "ab"]
    assert (len(written), shares) == (37, [30, 60])


@pytest.mark.parametrize(
    ("cluster", "gpus", "expected"),
    [
        ({}, [0], ("cpu", 1)),
        ({}, [2], ("gpu", 2)),
        ({"device": "cpu"}, [8], ("cpu", 1)),
        ({"rollout_gpus_per_node": 4}, [8], ("gpu", 4)),
        ({"rollout_gpus_per_node": 8}, [8, 8], ("gpu", 8)),
        ({"nodes": 2}, [0, 8, 8], ("gpu", 8)),
    ],
)
def test_hardware_is_fitted_to_the_gpus_that_are_there(recipe, cluster, gpus, expected):
    hardware = choose_hardware(recipe({"cluster": cluster}), gpus)
    assert (hardware.device, hardware.gpus_per_node) == expected


@pytest.mark.parametrize(
    ("cluster", "gpus", "message"),
    [
        ({"device": "gpu"}, [0], "none is visible"),
        ({"nodes": 2}, [8], "needs 16 GPUs"),
        ({"gpus_per_node": 4, "rollout_gpus_per_node": 4}, [4], "needs 8 GPUs"),
        ({"tensor_parallel": 3}, [8], "does not divide"),
        ({}, [3], "do not divide among 3"),
    ],
)
def test_hardware_that_is_not_there_is_refused(recipe, cluster, gpus, message):
    with pytest.raises(InputError, match=message):
        choose_hardware(recipe({"cluster": cluster}), gpus)


def test_the_recipe_outranks_the_environment(recipe, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "ray://127.0.0.1:1")
    assert with_environment(recipe()).ray_address == "ray://127.0.0.1:1"
    assert with_environment(recipe({"ray_address": "auto"})).ray_address == "auto"
    assert with_environment(recipe({"ray_address": "local"})).ray_address is None


def test_an_unclear_verl_mock_is_refused(monkeypatch):
    monkeypatch.setenv("VERL_MOCK", "maybe")
    with pytest.raises(InputError, match="true, false or unset"):
        mock_mode()


def test_a_system_prompt_reaches_the_tasks_of_both_splits(recipe, jsonl):
    given = {"dataset": str(jsonl(rows("t", 80))), "system_prompt": "Be brief."}
    for split in gather_tasks(recipe(given)).splits.values():
        assert {row.messages[0].content for row in split} == {"Be brief."}
        assert {row.messages[1].role for row in split} == {"user"}
