from random import Random

import pytest

from magnon_verl.core import TaskRow
from magnon_verl.core.data.audit import Auditor
from magnon_verl.volterra.equiv.generate import EquivGenerator
from magnon_verl.volterra.generate import FAMILIES, RtlOptions


def drawn(family, reward):
    draft = EquivGenerator().draft(Random(family), RtlOptions(families=(family,)))
    task = draft.task.model_dump(mode="json")
    return TaskRow(id=family, reward=reward, task=task, solution=draft.solution)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_s_solution_is_proved_and_clean(scorer, family):
    row = drawn(family, {"volterra.equiv": 0.7, "volterra.rtl_drc": 0.3})
    verdict = scorer.score(row.answered(row.solution))
    assert (verdict.score, verdict.reason) == (1, "proved"), verdict.feedback


@pytest.mark.parametrize("family", ["counter", "alu"])
def test_generated_designs_survive_the_audit(scorer, family):
    finding = Auditor(scorer, mutants=6).audit(drawn(family, "volterra.equiv"))
    assert (finding.problems, finding.killed) == ((), 6)


def test_generated_layouts_survive_the_audit(cli, tmp_path):
    sizes = ("--train-size", 10, "--test-size", 2)
    assert cli("data", "generate", "volterra.layout_drc", *sizes, "-o", tmp_path).status == 0
    outcome = cli("audit", tmp_path / "train.jsonl", "--json", "--min-kill", 1, "--workers", 1)
    assert (outcome.status, len(outcome.lines)) == (0, 10)
    assert all(line["mutants"] for line in outcome.lines)
