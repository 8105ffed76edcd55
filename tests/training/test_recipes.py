"""Trains every registered recipe for two steps. Choose one with `-m recipe -k NAME`.

`smoke/NAME.yaml` may hold overrides, such as generator options that give short tasks. A
`dataset.path` there starts from the top of the checkout.
"""

from collections import defaultdict
from pathlib import Path

import pytest

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.machinery.readers.documents import load_document
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.scoring.weights import heaviest

# test_algorithms.py trains the others.
GRPO_RECIPES = [name for name in registry.names("recipes") if load_recipe(name).algorithm == "grpo"]


def smoke_overrides(name):
    file = Path(__file__).with_name("smoke") / f"{name}.yaml"
    overrides = load_document(file.read_text()) if file.exists() else {}
    if "dataset.path" in overrides:
        overrides["dataset.path"] = str(Path(__file__).parents[2] / overrides["dataset.path"])
    return overrides


@pytest.mark.recipe
@pytest.mark.parametrize("name", GRPO_RECIPES)
def test_the_recipe_trains_on_advantages_from_its_own_reward(name, training):
    launch = training(name, smoke_overrides(name))
    result = launch.run()
    assert result.returncode == 0, launch.explain(result)

    run = RunDirectory(launch.directory)
    rows = {row.id: row for _, row in read_tasks(run.data_folder / "train.jsonl")}
    own_scores = defaultdict(set)
    for sample in run.samples():
        assert sample.status != "error", sample.feedback
        row = rows[sample.task_id]
        if sample.reason != "truncated":
            own = sample.score if row.env else sample.components[heaviest(row.weights)]
            own_scores[sample.step, sample.group].add(own)
    varied_steps = {step for (step, _), scores in own_scores.items() if len(scores) > 1}
    assert varied_steps, "In no group did the recipe's own reward tell two answers apart."
    for record in run.metrics():
        if record.step in varied_steps:
            assert record.metrics["critic/advantages/max"] > 0
            assert record.metrics["critic/advantages/min"] < 0
            assert record.metrics["actor/grad_norm"] > 0
    assert run.summary().status == "succeeded"
    print(result.stderr, result.stdout)
