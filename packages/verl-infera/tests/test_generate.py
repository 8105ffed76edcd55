import json
import re

import pytest

from magnon_verl.core import InputError, TaskRow
from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.data.generate import generate
from magnon_verl.core.recipes import load_recipe


def rows_of(count, seed=0, **options):
    made = generate("infera.lean", train_size=count, test_size=0, seed=seed, options=options)
    return [row for _, row in made]


def family(row):
    return row.id.partition("-train")[0]


def test_solutions_pass(scorer):
    for row in rows_of(40, seed=1):
        verdict = scorer.score(row.answered(row.solution))
        assert verdict.status == "pass", (row.solution, verdict.feedback)


def test_every_family_survives_the_audit(scorer):
    examples = {family(row): row for row in rows_of(200)}
    assert len(examples) == 15
    for _, finding in Auditor(scorer).audit_all(examples.values()):
        assert finding.sound, finding
        assert finding.killed == finding.mutants >= 4


def test_the_audit_finds_hypotheses_that_contradict_each_other(scorer):
    task = {"formal_statement": "theorem t (n : Nat) (h : n < 0) : n = 7 := by"}
    row = TaskRow(id="vacuous", reward="infera.lean", prompt="", task=task, solution="omega")
    assert "hypotheses contradict" in Auditor(scorer).audit(row).problems[0]


def test_plain_induction_proves_level_two_but_not_the_upper_levels(scorer):
    for row in {family(row): row for row in rows_of(100, levels=[2, 3, 4])}.values():
        if definitions := ", ".join(re.findall(r"^def (\S+)", row.task.get("header", ""), re.M)):
            variable = row.task["formal_statement"].partition("(")[2][0]
            proof = f"induction {variable} <;> simp only [{definitions}] at * <;> omega"
            verdict = scorer.score(row.answered(proof))
            assert (verdict.status == "pass") == (row.tags["level"] == 2), row.id


def test_a_seed_fixes_the_tasks_and_a_level_can_be_chosen():
    assert rows_of(20) == rows_of(20) != rows_of(20, seed=1)
    assert all(row.id.startswith("level2-") for row in rows_of(20, levels=2))
    with pytest.raises(InputError, match="levels"):
        rows_of(1, levels=5)


def test_the_recipes_splits_can_be_generated_and_do_not_overlap():
    dataset = load_recipe("grpo_proof_reward_v1", {}).dataset
    made = generate("infera.lean", train_size=dataset.train_size, test_size=dataset.test_size)
    made = list(made)
    assert len({json.dumps(row.task) for _, row in made}) == dataset.train_size + dataset.test_size
    train, test = (
        {re.sub(r"\d+", "", row.prompt) for split, row in made if split == side}
        for side in ("train", "test")
    )
    assert len(train) > 1000
    assert train.isdisjoint(test)
