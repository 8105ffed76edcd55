"""`volterra.ppa` and `volterra.verify` behind the router, and inside a repair loop."""

import json

import pytest

from magnon_verl.core.data.generate import generate
from magnon_verl.core.scoring.multi_turn.planning import in_env
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.volterra.verilog.hole import as_response


@pytest.fixture(scope="module", params=["volterra.ppa", "volterra.verify"])
def case(request):
    """A task, an answer that is sound but falls short, and what the feedback on that says."""
    ppa = request.param == "volterra.ppa"
    options = {"families": "shared_adder", "min_gain": 0.1} if ppa else {"families": "operator"}
    [(_, row)] = generate(request.param, train_size=1, test_size=0, options=options)
    if ppa:
        return row, as_response(row.task["reference"]), "The critical path runs from"
    return row, row.solution.replace("cycle < 1000", "cycle < 1"), "In one that it misses"


@pytest.fixture(scope="module")
def router(module_service):
    return module_service("verl-reward-router", "--workers", 1, "--no-cache")


def test_the_router_scores_it_with_a_gated_component(case, router, cli, tmp_path):
    row, weak, feedback = case
    task = row.task | {"only_if": {"format": row.reward}}
    gated = {"id": "t", "reward": {row.reward: 0.9, "format": 0.1}, "task": task}
    file = tmp_path / "answers.jsonl"
    file.write_text("\n".join(json.dumps(gated | {"response": r}) for r in (row.solution, weak)))
    good, short = cli("score", file, "--router", router.url).lines
    assert good["score"] == pytest.approx(0.9 * good["components"][row.reward] + 0.1)
    assert short["score"] == pytest.approx(0.9 * short["components"][row.reward])
    assert (good["status"], short["status"], short["score"] > 0) == ("pass", "fail", True)
    assert feedback in short["feedback"]


def test_a_repair_loop_sends_back_an_answer_that_falls_short(case):
    row, weak, _ = case
    looped = in_env(row, "envs.repair")
    with Scorer(workers=1, cache=False) as scorer:
        mended = scorer.score(looped.answered((weak, row.solution)))
        stubborn = scorer.score(looped.answered((weak,) * 3))
    assert (mended.status, stubborn.status) == ("pass", "fail")
    assert mended.score > stubborn.score
