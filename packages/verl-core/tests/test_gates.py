"""Components that count only when another passes."""

from random import Random

import pytest

from magnon_verl.core import Bounds, InputError, TaskRow, Verdict
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.core.scoring.weights import check_weights, combine, gates_of

WEIGHTS = {"works": 0.6, "clean": 0.3, "tidy": 0.1}
PASS, FAIL = Verdict.passed(), Verdict.fail("wrong", "It is wrong.")


def test_a_gated_component_counts_only_when_all_above_it_pass():
    gates = {"clean": "works", "tidy": "clean"}

    def combined(*verdicts):
        return combine("", WEIGHTS, dict(zip(WEIGHTS, verdicts, strict=True)), Bounds(), gates)

    assert combined(PASS, PASS, PASS).score == 1
    assert combined(PASS, FAIL, PASS).score == 0.6
    assert combined(FAIL, PASS, PASS).score == 0
    assert combined(FAIL, PASS, PASS).components == {"works": 0, "clean": 1, "tidy": 1}


def test_settings_override_and_lift_the_gates_of_a_task():
    task = {"only_if": {"clean": "works", "tidy": "works"}}
    assert gates_of(WEIGHTS, task, {}) == task["only_if"]
    settings = {"clean": {"only_if": None}, "tidy": {"only_if": "clean"}}
    assert gates_of(WEIGHTS, task, settings) == {"tidy": "clean"}


@pytest.mark.parametrize(
    ("only_if", "message"),
    [
        ("works", "must map a reward"),
        ({"clean": "wroks"}, "rewards with a weight are works, clean, tidy"),
        ({"clean": ["works"]}, "Set its only_if to one of them"),
        ({"works": "clean"}, "heaviest"),
        ({"clean": "tidy", "tidy": "clean"}, "waits for itself"),
    ],
)
def test_a_gate_that_cannot_open_is_refused(only_if, message):
    with pytest.raises(InputError, match=message):
        gates_of(WEIGHTS, {"only_if": only_if}, {})


def test_a_gate_on_a_misspelt_reward_is_refused_but_not_one_without_weight(probe):
    def row(gated):
        return TaskRow(id="a", prompt="a", reward="format", task={"only_if": {gated: "format"}})

    with Scorer(workers=1) as scorer:
        assert not scorer.plan(row("probe.dice")).gates
        with pytest.raises(InputError, match=r"Did you mean 'probe\.dice'"):
            scorer.plan(row("probe.dcie"))


def test_under_any_accepted_weights_and_gates_a_pass_beats_a_fail():
    rng, accepted, needed_gates = Random(0), 0, 0
    for _ in range(300):
        shares = sorted((rng.random() for _ in WEIGHTS), reverse=True)
        weights = {name: share / sum(shares) for name, share in zip(WEIGHTS, shares, strict=True)}
        bounds = Bounds(rng.choice((0, 0.4)), rng.choice((0.5, 1)))
        chosen = {
            "clean": rng.choice((None, "works")),
            "tidy": rng.choice((None, "works", "clean")),
        }
        gates = gates_of(weights, {"only_if": chosen}, {})
        try:
            check_weights(weights, bounds, gates)
        except InputError:
            continue
        near_miss = {"works": Verdict.fail("wrong", score=bounds.best_fail)}
        bare_pass = {"works": Verdict.passed(score=bounds.worst_pass)}
        wrong = combine("", weights, dict.fromkeys(weights, PASS) | near_miss, bounds, gates)
        right = combine("", weights, dict.fromkeys(weights, FAIL) | bare_pass, bounds, gates)
        assert wrong.score < right.score
        accepted += 1
        needed_gates += weights["works"] < 0.5
    assert accepted > 100
    assert needed_gates > 10
