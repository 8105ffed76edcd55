"""`volterra.ppa`, with the real prover and mapper."""

import shutil
from random import Random

import pytest

from magnon_verl.core import Sample, TaskRow
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.volterra.ppa.generate import FAMILIES, PpaGenerator, PpaOptions

PPA = "volterra.ppa"
HEADER = "module m(input clk, input [1:0] s, input [7:0] a, b, c, d, output logic [7:0] y);"
TWO_ADDERS = "assign y = s[0] ? a + b : c + d;"
ONE_ADDER = "assign y = (s[0] ? a : c) + (s[0] ? b : d);"


def module(body):
    return f"{HEADER}\n{body}\nendmodule"


@pytest.fixture
def ppa(judge):
    def ppa(reference, answer, **task):
        return judge(PPA, {"top": "m", "reference": module(reference), **task}, module(answer))

    return ppa


@pytest.mark.parametrize("objective", ["area", "area_delay"])
def test_sharing_an_adder_gains_and_undoing_that_loses(ppa, objective):
    copy = ppa(TWO_ADDERS, TWO_ADDERS, objective=objective)
    assert (copy.status, copy.reason, copy.score) == ("pass", "no_better", 0.5)
    shared = ppa(TWO_ADDERS, ONE_ADDER, objective=objective)
    assert (shared.reason, shared.score > 0.55) == ("improved", True)
    assert shared.details["area"] < shared.details["reference_area"]
    assert "The critical path runs from `s[0]` to `y[7]`" in shared.feedback
    undone = ppa(ONE_ADDER, TWO_ADDERS, objective=objective)
    assert (undone.status, 0.25 < undone.score < 0.5) == ("pass", True)


def test_a_smaller_design_that_is_wrong_on_one_input_scores_nothing(ppa):
    verdict = ppa("assign y = {a, b, c} == 24'h5a17c3 ? d : a;", "assign y = a;")
    assert (verdict.status, verdict.reason, verdict.score) == ("fail", "mismatch", 0)


@pytest.mark.parametrize("objective", ["area", "delay"])
def test_wording_does_not_move_the_score_of_a_better_design(ppa, objective):
    reference = (
        "always @(posedge clk) y <= s == 0 ? a + b + c : s == 1 ? a + b + d : s == 2 ? a + b : d;"
    )
    wordings = [
        "logic [7:0] t; always @* case (s) 0: t = c; 1: t = d; default: t = 0; endcase\n"
        "always @(posedge clk) if (s == 3) y <= d; else y <= a + b + t;",
        "logic [7:0] zz; always @(posedge clk) if (s != 3) y <= zz + (b + a); else y <= d;\n"
        "always @* case (s) 1: zz = d; 0: zz = c; default: zz = 0; endcase",
        "wire [7:0] k = !(s == 0) ? (s == 1 ? d : 8'd0) : c;\n"
        "always_ff @(posedge clk) y <= 3 == s ? d : b + k + a;",
    ]
    verdicts = [ppa(reference, wording, objective=objective) for wording in wordings]
    assert {verdict.status for verdict in verdicts} == {"pass"}
    for figure in ("area", "delay"):
        assert len({verdict.details[figure] for verdict in verdicts}) == 1


def test_a_chain_of_carries_in_one_vector_is_no_loop(ppa):
    answer = "wire [8:0] k; assign k = {a & b | (a ^ b) & k[7:0], 1'b0}; assign y = a ^ b ^ k[7:0];"
    assert 0.45 < ppa("assign y = a + b;", answer).score < 0.55


def test_a_register_on_the_other_clock_edge_does_not_halve_the_delay(ppa):
    loading = "logic [3:0] p = 0, q = 0, r = 0; always @(posedge clk) {p, q, r} <= {a, b};"
    reference = f"{loading} initial y = 0; always @(posedge clk) y <= (p + q & r) + p;"
    answer = (
        f"{loading} logic [4:0] half = 0; always @(negedge clk) half <= p + q & r;"
        "initial y = 0; always @(posedge clk) y <= half + p;"
    )
    verdict = ppa(reference, answer, objective="delay")
    assert (verdict.status, verdict.score <= 0.5) == ("pass", True), verdict.feedback


def test_a_required_gain_fails_a_copy_and_says_why(ppa):
    copy = ppa(TWO_ADDERS, TWO_ADDERS, min_gain=0.1)
    assert (copy.status, copy.reason, copy.score) == ("fail", "too_little_gain", 0.2)
    assert "at least 10% lower" in copy.feedback
    assert ppa(TWO_ADDERS, ONE_ADDER, min_gain=0.1).status == "pass"


def test_a_task_cannot_name_a_liberty_file(ppa):
    verdict = ppa(TWO_ADDERS, ONE_ADDER, liberty="cells.lib")
    assert (verdict.status, "use the setting" in verdict.feedback) == ("error", True)


def scored_with(**settings):
    task = {"top": "m", "reference": module(TWO_ADDERS.replace("assign", "always @(posedge clk)"))}
    response = module(ONE_ADDER.replace("assign", "always @(posedge clk)"))
    with Scorer(workers=1, cache=False, settings={PPA: settings}) as scorer:
        return scorer.score(Sample(id="t", reward=PPA, task=task, response=response))


def test_a_gzipped_liberty_file_gives_its_own_areas(shared_data):
    liberty = next((shared_data / "liberty").glob("*.lib.gz"))
    verdict = scored_with(liberty=str(liberty), dont_use="*lpflow*")
    assert verdict.score > 0.55
    # Eight sky130 flip-flops alone take 160 square microns.
    assert 400 < verdict.details["area"] < 700
    assert " ps " in verdict.feedback


@pytest.mark.parametrize("content", [b"", b"module m; endmodule", b"\x1f\x8b cut short"])
def test_a_bad_liberty_file_is_an_error_that_names_it(tmp_path, content):
    (tmp_path / "my cells.lib").write_bytes(content)
    verdict = scored_with(liberty=str(tmp_path / "my cells.lib"))
    assert (verdict.status, "my cells.lib" in verdict.feedback) == ("error", True)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_s_solution_is_proved_and_gains(scorer, family):
    draft = PpaGenerator().draft(Random(family), PpaOptions(families=family, min_gain=0.1))
    row = TaskRow(id=family, reward=PPA, task=draft.task.model_dump(mode="json"))
    verdict = scorer.score(row.answered(draft.solution))
    assert verdict.reason == "improved", verdict.feedback


def test_rtl_opt_keeps_an_expert_s_version_only_where_it_is_proved(cli, shared_data, tmp_path):
    for name in ("addr_calcu", "addr_calcu_ref", "mac", "mac_ref"):
        shutil.copytree(shared_data / "rtl-opt/benchmark" / name, tmp_path / "benchmark" / name)
    outcome = cli("data", "import", "rtl-opt", tmp_path, "-o", tmp_path / "tasks.jsonl")
    lines = (tmp_path / "tasks.jsonl").read_text().splitlines()
    better, kept = map(TaskRow.model_validate_json, lines)
    assert (better.id, kept.id) == ("addr_calcu", "mac")
    assert "module addr_calcu (" in better.solution
    assert "ptr1 : ptr2" in better.solution
    assert kept.task["reference"].strip() in kept.solution
    assert "The solution of mac is the design itself" in outcome.err
