"""Each diagnosis appears for the run that has its fault, and names a setting that exists."""

import re

import pytest

from magnon_verl.core.recipes import Recipe
from magnon_verl.core.report.diagnoses import diagnose, trend
from magnon_verl.core.report.digest import digest_run

RISING = ["PFFF " * 20] * 4 + ["PPPF " * 20] * 4
# Each task sometimes passes and sometimes fails, but never both in one step.
FLAT_GROUPS = ["PPPP FFFF FFFF", "FFFF PPPP FFFF", "FFFF FFFF PPPP"] * 4


@pytest.fixture
def found(make_run):
    return lambda *steps, **options: {
        diagnosis.name: diagnosis for diagnosis in diagnose(digest_run(make_run(*steps, **options)))
    }


def assert_settings_exist(advice):
    for words in re.findall("`([^` ]+)`", advice):
        section, _, key = words.partition("=")[0].partition(".")
        known = Recipe.model_fields[section].annotation
        assert not key or section == "reward_config" or key in known.model_fields, words


def test_a_run_that_learns_has_no_diagnosis(make_run):
    digest = digest_run(make_run(RISING))
    assert diagnose(digest) == []
    assert trend(digest).text.endswith("rising: 25% in the first 2 steps, 75% in the last 2.")


@pytest.mark.parametrize(
    ("steps", "name", "evidence", "setting"),
    [
        (FLAT_GROUPS, "no_variance", "18 of 18 groups", "`training.rollout_n`"),
        (["PFTT"] * 8, "truncated", "50% of answers", "`training.max_response_tokens`"),
        (["PfFF"] + ["fffF"] * 7, "format_only", "100% of", "`reward_config.format.weight`"),
        (["PFFE"] * 8, "verifier_errors", "8 of 32 answers", "`reward_router`"),
        (["PFFF BBBB"] * 8, "verifier_errors", "broken_task", "magnon-verl audit"),
        (["PFSS"] * 8, "timeouts", "cpu_limit", "`reward_config.sim.timeout_s`"),
        (["PPFF FFFF"] * 8, "never_solved", "1 never passed, such as task1", "`warm_start.steps`"),
        (["PPFF PPPP"] * 8, "always_solved", "1 passed every time", "`dataset.options`"),
        (["PPFF"] * 8, "slow", "1e-06", "`training.learning_rate`"),
        (RISING[::-1], "falling", "worse", "Lower `training.learning_rate`"),
    ],
)
def test_a_fault_gets_its_diagnosis_and_no_other(found, steps, name, evidence, setting):
    diagnoses = found(steps)
    assert list(diagnoses) == [name]
    assert evidence in diagnoses[name].evidence
    assert setting in diagnoses[name].advice
    assert_settings_exist(diagnoses[name].advice)


def test_skipped_updates_are_named(found):
    assert found(RISING, metrics={"training/update_skipped": 0}) == {}
    diagnosis = found(RISING, metrics={"training/update_skipped": 1})["skipped_updates"]
    assert "8 of 8 steps" in diagnosis.evidence


def test_the_advice_on_flat_groups_depends_on_why_they_are_flat(found):
    same = found(FLAT_GROUPS, sample={"response": "same"})["no_variance"].advice
    easy = found(["PPPP PPPP PFPP"] * 8)["no_variance"].advice
    assert "training.temperature" in same
    assert "algorithm=composer" in same
    assert "harder tasks" in easy
    assert "grpo.filter_groups" in easy
    assert "composer" not in easy
    assert_settings_exist(same + easy)


def test_ppo_needs_no_variance_in_its_groups(found):
    assert "no_variance" not in found(FLAT_GROUPS, recipe={"algorithm": "ppo"})


def test_a_fault_that_training_has_cured_is_not_named(found):
    assert found(["TTTT " * 20] * 4 + RISING[4:]) == {}


def test_a_setting_goes_by_the_recipes_own_alias(found):
    recipe = {"reward_aliases": {"format_reward_weight": "format.weight"}}
    advice = found(["fffF"] * 8, recipe=recipe)["format_only"].advice
    assert "`reward_config.format_reward_weight`" in advice


def test_a_channel_without_inputs_is_named(found):
    metrics = {"inputs/trace_replay_dpo": 0, "inputs/sdpo_jsd": 4}
    idle = found(RISING, metrics=metrics)["idle_channel"]
    assert idle.evidence == "trace_replay_dpo had no inputs in 8 of 8 steps."
    assert_settings_exist(idle.advice)


@pytest.mark.parametrize(
    ("steps", "kind"),
    [(["PFFF"] * 4 + ["PPFF"] * 4, "flat"), (RISING[2:6], "unknown"), ([""] * 8, "unknown")],
)
def test_too_little_evidence_is_no_trend(make_run, steps, kind):
    assert trend(digest_run(make_run(steps))).kind == kind


@pytest.mark.parametrize(
    ("metric", "sick", "healthy", "name"),
    [
        ("policy/entropy", lambda step: 0.5**step, lambda step: 0.9**step, "entropy_collapse"),
        ("policy/sampler_kl", lambda step: 0.01 * step, lambda step: 1e-4, "sampler_drift"),
        ("policy/clipped_share", lambda step: 0.3, lambda step: 0.3 * (step < 3), "clipped"),
    ],
)
def test_a_policy_that_collapses_or_drifts_is_named(found, metric, sick, healthy, name):
    assert list(found(RISING, metrics=lambda step: {metric: sick(step)})) == [name]
    assert found(RISING, metrics=lambda step: {metric: healthy(step)}) == {}


def test_low_entropy_is_no_fault_once_the_tasks_are_solved(found):
    steps = ["PF " * 20] * 4 + ["PP " * 20] * 4
    assert "entropy_collapse" not in found(
        steps, metrics=lambda step: {"policy/entropy": 0.5**step}
    )
