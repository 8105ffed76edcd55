from random import Random

import pytest

from magnon_verl.core import InputError
from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.data.generate import generate
from magnon_verl.volterra.generate import FAMILIES
from magnon_verl.volterra.generate.problem import truth_table
from magnon_verl.volterra.verilog import gate


def rows(count, seed=0, **options):
    made = generate("volterra.cocotb", train_size=count, test_size=0, seed=seed, options=options)
    return [row for _, row in made]


@pytest.mark.parametrize("family", FAMILIES)
def test_solutions_pass_their_tests(scorer, family):
    for row in rows(2, families=family):
        verdict = scorer.score(row.answered(row.solution))
        assert verdict.status == "pass", verdict.feedback


@pytest.mark.parametrize("family", FAMILIES)
def test_every_design_passes_the_gate(family):
    for seed in range(15):
        problem = FAMILIES[family](Random(seed))
        assert gate.check(problem.source, problem.top).ports
        assert problem.header in problem.prompt


def test_the_audit_finds_generated_tasks_sound(scorer):
    families = ("compare", "priority_encoder", "counter", "alu", "state_machine")
    findings = [Auditor(scorer, mutants=8).audit(rows(1, families=f)[0]) for f in families]
    assert [problem for finding in findings for problem in finding.problems] == []
    assert sum(finding.killed for finding in findings) >= 30


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("posedge clk", "negedge clk"), (" or posedge rst", ""), ("(rst)", "(rst && !clk)")],
)
def test_clocked_tests_tell_edges_and_resets_apart(scorer, right, wrong):
    row = next(row for row in rows(20, families="counter") if "posedge rst" in row.solution)
    verdict = scorer.score(row.answered(row.solution.replace(right, wrong)))
    assert verdict.reason in ("mismatch", "not_synthesizable")


def test_a_seed_fixes_the_tasks():
    assert rows(10, seed=1) == rows(10, seed=1) != rows(10, seed=2)


def test_a_key_follows_the_function_and_not_the_names():
    def key(inputs, expression):
        return truth_table(dict.fromkeys(inputs, 4), {"y": 4}, [expression])[0]

    assert key("ab", "a - b") == key("pq", "q - p") != key("ab", "a + b")


def test_a_prefilled_solution_is_one_statement_between_prefill_and_suffix(scorer):
    (row,) = rows(1, levels=1, prefill=True)
    middle = row.solution.removeprefix(row.prefill).removesuffix(row.suffix)
    assert row.prefill + middle + row.suffix == row.solution
    assert middle.index(row.stop) == len(middle) - 1
    assert scorer.score(row.answered(row.solution)).status == "pass"


def test_an_unknown_family_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="fifo"):
        rows(1, families="queue")
