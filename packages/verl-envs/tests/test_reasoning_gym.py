import ast
import re
from pathlib import Path
from random import Random

import pytest
import reasoning_gym
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import InputError, TaskError
from magnon_verl.core.data.generate import generate
from magnon_verl.envs.reasoning_gym import catalogue, guards
from magnon_verl.envs.reasoning_gym.generate import ReasoningGymGenerator, ReasoningGymOptions
from magnon_verl.envs.reasoning_gym.reward import ReasoningGymReward, ReasoningGymTask

REWARD = ReasoningGymReward()


def draft(family, seed=0, **options):
    options = ReasoningGymOptions(families=family, **options)
    return ReasoningGymGenerator().draft(Random(seed), options)


def passes(task, response):
    stored = ReasoningGymTask.model_validate_json(task.model_dump_json())
    return REWARD.score(REWARD.prepare(stored), response).status == "pass"


@pytest.mark.parametrize("family", catalogue.families())
def test_a_solution_passes_and_what_does_no_work_fails(family, tmp_path):
    made = draft(family)
    assert passes(made.task, f"<think>Perhaps <answer>0</answer>.</think>So:\n{made.solution}")
    nans = ", ".join(["NaN"] * (made.task.answer.count(",") + 1))
    code = f"__import__('os').mkdir('{tmp_path}/ran')"
    for wrong in ("", "nan", f"[{nans}]", code):
        assert not passes(made.task, f"<answer>{wrong}</answer>"), wrong
    assert not passes(made.task, made.prompt)
    assert not (tmp_path / "ran").exists()


def test_an_answer_inside_other_text_earns_nothing():
    made = draft("leg_counting")
    hedged = f"{made.task.answer} or 1{made.task.answer}"
    theirs = reasoning_gym.get_score_answer_fn("leg_counting")
    assert theirs(hedged, {"answer": made.task.answer}) > 0
    verdict = REWARD.score(REWARD.prepare(made.task), f"<answer>{hedged}</answer>")
    assert (verdict.status, verdict.score) == ("fail", 0)
    assert not passes(made.task, f"<answer>1</answer> or {made.solution}")


@pytest.mark.parametrize("family", ["fraction_simplification", "letter_jumble", "spell_backward"])
def test_an_answer_with_more_after_it_fails(family):
    task = draft(family).task
    assert passes(task, task.answer)
    for more in ("7", " or 987", "\n987"):
        assert not passes(task, f"<answer>{task.answer}{more}</answer>"), more


def test_a_word_problem_takes_one_number_with_its_sign():
    task = ReasoningGymTask(family="gsm_symbolic", answer="75")
    assert all(passes(task, text) for text in ("75", "75.0", "$75", "75%"))
    assert not any(passes(task, text) for text in ("-75", "75 or 80", "75/2", "75,000", "not 75"))


def test_only_the_right_one_of_close_numbers_passes():
    task = draft("number_format", levels=2).task
    metadata = ast.literal_eval(task.metadata)
    right = [abs(number - metadata["solution"]) < 1e-6 for number in metadata["candidates"]]
    assert not all(right)
    assert [passes(task, text) for text in metadata["formatted_candidates"]] == right
    with pytest.raises(InputError, match="no usable level 3 of number_format"):
        draft("number_format", levels=3)


def test_any_right_answer_passes_and_not_only_the_stored_one():
    metadata = repr({"numbers": [2, 3, 4], "target": 14})
    task = ReasoningGymTask(family="countdown", answer="2 + 3*4", metadata=metadata)
    assert [passes(task, text) for text in ("(4 + 3)*2", "4*3 - 2", "14")] == [True, False, False]
    metadata = repr({"variable": "x", "integrand": "cos(x)"})
    task = ReasoningGymTask(family="intermediate_integration", answer="sin(x)", metadata=metadata)
    assert passes(task, "2*sin(x/2)*cos(x/2) + C")
    assert not passes(task, "integrate(cos(x), x)")


@pytest.mark.parametrize(("family", "field"), guards.EVALUATED_FIELDS.items())
def test_code_in_a_task_is_not_run(family, field, tmp_path):
    task, code = draft(family).task, f"__import__('os').mkdir('{tmp_path}/ran')"
    change = {field: code} if field == "answer" else {"metadata": repr({field: code})}
    with pytest.raises(TaskError, match=f"Its {field} is not of the form"):
        REWARD.prepare(task.model_copy(update=change))
    assert not (tmp_path / "ran").exists()


def test_every_module_that_evaluates_text_is_known():
    """A new version of reasoning-gym must be read again before it is allowed."""
    evaluates = re.compile(r"\b(eval|exec|parse_expr|sympify)\(")
    files = Path(reasoning_gym.__file__).parent.rglob("*.py")
    found = {file.stem for file in files if evaluates.search(file.read_text("utf-8"))}
    only_in_generating = {"basic_arithmetic", "codeio", "generators_00_49", "generators_50_99"}
    guarded = {*guards.MATCHED_EXACTLY, *guards.FORMULA_ANSWERS, *guards.EVALUATED_FIELDS}
    assert found - only_in_generating - catalogue.LEFT_OUT.keys() == guarded


@given(st.lists(st.sampled_from(["x", "1", "+", "*", "(", ")", "sin(", "N(", ".", "'", "os", "["])))
def test_a_formula_holds_no_string_attribute_or_other_call(parts):
    text = " ".join(parts)
    if guards.is_formula(text):
        assert not {"'", "os", "[", "N(", "."} & set(parts)


def test_rows_have_their_level_and_are_scored_in_a_worker(scorer):
    options = {"families": "chain_sum,maze", "levels": [0, 2]}
    rows = [
        r for _, r in generate("envs.reasoning_gym", train_size=12, test_size=0, options=options)
    ]
    assert {(row.tags["kind"], row.tags["level"]) for row in rows} == {
        (kind, level) for kind in ("arithmetic", "games") for level in (0, 2)
    }
    verdicts = scorer.score_all(row.answered(row.solution) for row in rows)
    assert {verdict.status for verdict in verdicts} == {"pass"}


def test_a_level_that_a_generator_refuses_is_passed_over_unless_it_was_named():
    assert {draft((), seed, levels=0).tags["level"] for seed in range(3)} == {0}
    with pytest.raises(InputError, match="no usable level 0 of knight_swap"):
        draft("knight_swap", levels=0)


def test_a_generator_that_is_left_out_is_refused_with_the_reason():
    with pytest.raises(InputError, match="puzzle24 is left out: its scorer passes any four"):
        next(
            generate(
                "envs.reasoning_gym", train_size=1, test_size=0, options={"families": "puzzle24"}
            )
        )
    with pytest.raises(TaskError, match="passes any text"):
        REWARD.prepare(ReasoningGymTask(family="game_of_life_halting", answer="True"))


def test_without_the_extra_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(catalogue, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"magnon-verl-envs\[reasoning-gym\]"):
        ReasoningGymGenerator()
