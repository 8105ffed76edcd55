from itertools import pairwise

import pytest
import yaml

from magnon_verl.core import InputError, final_answer
from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.data.generate import generate
from magnon_verl.moirae.contract import WorkflowTask
from magnon_verl.moirae.mutations import written
from magnon_verl.moirae.rewards import WorkflowReward

LEVELS = range(1, 6)


def verdict(row, response):
    reward = WorkflowReward()
    return reward.score(reward.prepare(WorkflowTask.model_validate(row.task)), response)


@pytest.mark.parametrize("level", LEVELS)
def test_the_solution_gives_the_results_that_were_worked_out_apart(tasks, level):
    for row in tasks(15, seed=2, levels=level):
        assert (verdict(row, row.solution).feedback, row.tags["level"]) == ("", level)


@pytest.mark.parametrize("multi_turn", [False, True])
@pytest.mark.parametrize("level", LEVELS)
def test_composed_tasks_are_sound_and_every_mutant_dies(scorer, tasks, level, multi_turn):
    auditor = Auditor(scorer, mutants=30, min_kill=1)
    for _, finding in auditor.audit_all(tasks(2, levels=level, multi_turn=multi_turn)):
        assert finding.problems == ()
        assert finding.mutants


def test_a_deadline_needs_the_vendors_side_by_side_and_leaves_the_actions_free(tasks):
    timed = [row for row in tasks(40, levels=4) if "must be over" in row.prompt]
    assert timed
    for row in timed:
        for vendors, status in ((True, "fail"), (False, "pass")):
            steps = yaml.safe_load(final_answer(row.solution))["steps"]
            for before, after in pairwise(steps):
                if (after["uses"] == "quote.fetch") == vendors:
                    after["needs"] = [before["id"]]
            assert verdict(row, written(steps)).status == status


def test_test_tasks_have_shapes_that_training_lacks():
    shapes = {"train": set(), "test": set()}
    for split, row in generate("moirae.workflow", train_size=60, test_size=15):
        shapes[split].add(row.tags["origin"])
    assert len(shapes["train"]) > 50
    assert not shapes["train"] & shapes["test"]


def test_levels_and_families_do_not_mix(tasks):
    with pytest.raises(InputError, match="not both"):
        tasks(levels=2, families="note")
