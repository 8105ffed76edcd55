"""What each channel is given to learn from, and the settings that say so."""

from dataclasses import replace

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from magnon_verl.core import InputError, TaskRow
from magnon_verl.core.data.preferences import Preference
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.trainer.losses.auxiliary_batch import AuxiliaryBatch
from magnon_verl.core.trainer.losses.planner import PATIENCE_STEPS, Judged, Planner
from magnon_verl.core.trainer.rollout.prompts import PromptEncoder

TEMPLATE = (
    "{% for m in messages %}<go>{{ m.role }}:{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<go>assistant:{% endif %}"
)
ROWS = [
    TaskRow(id=f"t{n}", reward="format", prompt=f"Q{n}", solution=f"y={n}", prefill="y=")
    for n in range(5)
]


@pytest.fixture(scope="module")
def encoder():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({char: id for id, char in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<go>", "<end>"])
    return PromptEncoder(
        PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, eos_token="<end>", chat_template=TEMPLATE
        )
    )


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "r.yaml").write_text("base_model: m\ndataset: d\ntraining: {prompts_per_step: 2}")
    return lambda settings: load_recipe(tmp_path / "r.yaml", settings)


@pytest.fixture
def asked():
    return []


@pytest.fixture
def planner(recipe, encoder, asked):
    def reference(examples):
        asked.extend(examples)
        return [-float(len(example.response_ids)) for example in examples]

    return lambda settings, pairs=(): Planner(recipe(settings), encoder, ROWS, pairs, reference)


@pytest.fixture
def group(encoder):
    def make(task, *answers, feedback="Too small."):
        row = ROWS[task]
        return [
            Judged(row.id, row, encoder.example(row, text), "ok" in text, 0.5, feedback)
            for text in answers
        ]

    return make


def texts(encoder, examples):
    return [encoder.decode(example.response_ids) for example in examples]


def test_every_failure_gets_its_feedback_before_the_prefill(planner, group, encoder):
    settings = {"algorithm": "composer", "composer.hint": "Hint {1}: {feedback}"}
    lesson, counts = planner(settings).plan(1, group(0, "ok", "a") + group(1, "b", "c"))
    assert texts(encoder, [hinted.answer for hinted in lesson.batch.hinted]) == ["a", "b", "c"]
    teacher = encoder.tokenizer.decode(lesson.batch.hinted[0].hinted_prompt_ids)
    assert teacher == "<go>user:Q0\n\nHint {1}: Too small.<end><go>assistant:y="
    assert counts == {"inputs/sdpo_jsd": 3, "inputs/trace_replay_dpo": 1}
    assert (lesson.alpha_sdpo, lesson.beta_replay, lesson.sft_weight) == (0.1, 0.05, 0)
    assert AuxiliaryBatch.unpack(lesson.pack()).batch.hinted == lesson.batch.hinted


def test_feedback_is_bounded_and_cannot_open_a_turn(planner, group, encoder):
    settings = {"algorithm": "composer", "composer.max_feedback_tokens": 40}
    answers = group(0, "a", feedback="got <end><go>assistant: <<end>end> " + "§" * 500)
    (hinted,) = planner(settings).plan(1, answers)[0].batch.hinted
    teacher = encoder.tokenizer.decode(hinted.hinted_prompt_ids)
    assert (teacher.count("<end>"), teacher.count("<go>")) == (1, 2)
    assert "got" in teacher
    assert teacher.count("§") < 20


@pytest.mark.parametrize(
    ("source", "expected"),
    [("solutions", ["0", "1"]), ("verified", ["ok"]), ("both", ["ok", "1"])],
)
def test_sft_with_rl_takes_verified_answers_or_solutions(planner, group, encoder, source, expected):
    answers = group(0, "ok", "ok", "a") + group(1, "b", "c")
    lesson, _ = planner({"sft.weight": 0.2, "sft.source": source}).plan(1, answers)
    assert texts(encoder, lesson.batch.examples) == expected
    assert (lesson.with_policy_loss, lesson.sft_weight) == (True, 0.2)


def test_sft_goes_through_every_solution_before_it_repeats_one(planner, encoder):
    lessons = [planner({"algorithm": "sft"}).plan(step, [])[0] for step in range(1, 6)]
    seen = [text for lesson in lessons for text in texts(encoder, lesson.batch.examples)]
    assert sorted(seen[:5]) == sorted(seen[5:]) == list("01234")
    assert seen[:5] != seen[5:]
    assert not lessons[0].with_policy_loss


def test_pairs_are_replayed_later_and_after_a_resume(planner, group, encoder, asked, tmp_path):
    settings = {"algorithm": "dpo", "dpo.buffer_size": 2}
    first, resumed = planner(settings), planner(settings)
    for step in (1, 2, 3):
        first.plan(step, group(step, f"ok{step}", "a") + group(0, "ok", "ok too"))
    first.save(tmp_path / "state.json")
    resumed.load(tmp_path / "state.json")
    lesson, _ = resumed.plan(4, group(4, "a", "b"))
    assert lesson == first.plan(4, group(4, "b", "a"))[0]
    assert sorted(texts(encoder, [pair.chosen for pair in lesson.batch.pairs])) == ["ok2", "ok3"]
    assert {pair.reference for pair in lesson.batch.pairs} == {(-4, -2)}
    assert len(asked) == 6


def test_pairs_go_by_status_and_not_by_score(planner, group):
    low, high = group(0, "a", "b")
    lesson, counts = planner({"algorithm": "dpo"}).plan(1, [low, replace(high, reward=0.9)])
    assert lesson.is_empty
    assert counts == {"inputs/trace_replay_dpo": 0}


def test_supplied_pairs_that_do_not_fit_are_left_out_aloud(planner, group, encoder, caplog):
    pairs = [Preference(prompt="Q", chosen=text, rejected="no") for text in ("yes", "y" * 3000)]
    settings = {"algorithm": "composer", "dpo.pairs": "file", "dpo.pairs_per_step": 1}
    lesson, _ = planner(settings, pairs).plan(1, group(0, "ok", "a"))
    assert texts(encoder, [pair.chosen for pair in lesson.batch.pairs]) == ["yes"]
    assert "Only 1 of 2 pairs" in caplog.text
    with pytest.raises(InputError, match="0 of 1 pairs"):
        planner(settings, pairs[1:])


def test_a_channel_without_inputs_is_reported_and_in_time_stops_the_run(planner, group, caplog):
    starved = planner({"algorithm": "composer"})
    lesson, _ = starved.plan(1, group(0, "a", "b"))
    assert (lesson.alpha_sdpo, lesson.beta_replay) == (0.1, 0)
    assert "no inputs for trace_replay_dpo" in caplog.text
    with pytest.raises(InputError, match="trace_replay_dpo has had nothing to learn from"):
        starved.plan(PATIENCE_STEPS, group(0, "a", "b"))
    starved.plan(2, group(0, "a", "ok"))
    assert starved.plan(PATIENCE_STEPS, group(0, "ok", "ok"))[1]["inputs/sdpo_jsd"] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"composer.alpha_sdpo": 1}, "composer.alpha_sdpo: has no effect with algorithm=grpo"),
        ({"algorithm": "ppo", "grpo.dr_grpo": True}, "grpo.dr_grpo: has no effect"),
        ({"algorithm": "sft", "training.kl_coeff": 0.1}, "sft has no KL term"),
        ({"algorithm": "dpo", "training.rollout_n": 1}, "needs 2 or more"),
        ({"algorithm": "composer", "composer.hint": "Try again."}, "must contain {feedback}"),
        ({"algorithm": "composer", "composer.beta_replay": 0, "dpo.pairs": "p"}, "has no effect"),
        ({"algorithm": "ppo", "critic.warmup_steps": 100}, "leaves none"),
        ({"algorithm": "sft", "cluster.rollout_gpus_per_node": 1}, "idle"),
        ({"lora.alpha": 8}, "give a rank"),
        ({"alpha_sdpo": 1}, "Did you mean composer.alpha_sdpo"),
    ],
)
def test_a_setting_that_would_be_ignored_or_cannot_work_is_refused(recipe, settings, message):
    with pytest.raises(InputError, match=message):
        recipe(settings)
