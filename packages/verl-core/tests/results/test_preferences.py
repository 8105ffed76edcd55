"""Preference pairs from files and from a run's history, and the copy that a run keeps."""

import json

import pytest

from magnon_verl.core import InputError, TaskRow
from magnon_verl.core.data.preferences import read_preferences
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.trainer.rollout.training_data import pairs_file, stage_training_data

PAIR = {"prompt": "2+2?", "chosen": "4", "rejected": "5"}
ASKED = [{"role": "user", "content": "2+2?"}]
SPLITS = {
    "train": [TaskRow(id="a", reward="format", prompt="1+1?")],
    "test": [TaskRow(id="b", reward="format", prompt="3+3?")],
}


def said(text):
    return [{"role": "assistant", "content": text}]


def recipe(**fields):
    return Recipe.model_validate(
        {"name": "r", "base_model": "m", "dataset": {"path": "d"}} | fields
    )


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(PAIR | {"source": "ignored"}),
        json.dumps([PAIR | {"chosen": 4}]),
        json.dumps({"prompt": ASKED, "chosen": said("4"), "rejected": said("5")}),
        json.dumps({"chosen": ASKED + said("4"), "rejected": ASKED + said("5")}),
        "\ufeffPrompt,Chosen,Rejected,prefill\r\n2+2?,4,5,\r\n",
        f'prompt,chosen,rejected\n"{ASKED}","{said("4")}","{said("5")}"\n',
    ],
)
def test_the_usual_layouts_give_the_same_pair(tmp_path, text):
    (tmp_path / "pairs").write_text(text)
    (pair,) = read_preferences(tmp_path / "pairs")
    assert ([m.model_dump() for m in pair.row.messages], pair.chosen, pair.rejected) == (
        ASKED,
        "4",
        "5",
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "p", "chosen": "a"}, "rejected: Field required"),
        (PAIR | {"prompt": ""}, "prompt"),
        (PAIR | {"chosen": " "}, "chosen: is empty"),
        (PAIR | {"chosen": ["a", "b"]}, "one answer"),
        (PAIR | {"chosen": ASKED}, "must end with the assistant's answer"),
        ({"chosen": ASKED + said("4"), "rejected": said("5")}, "differ before the last answer"),
        (PAIR | {"format_version": 2}, "format_version"),
    ],
)
def test_a_bad_row_is_named_with_its_place(jsonl, row, message):
    with pytest.raises(InputError, match=f"rows.jsonl:2: .*{message}"):
        read_preferences(jsonl([PAIR, row]))


def test_ties_are_left_out_aloud(jsonl, caplog):
    assert len(read_preferences(jsonl([PAIR, PAIR | {"rejected": "4"}]))) == 1
    assert "rows.jsonl:2" in caplog.text
    with pytest.raises(InputError, match="no pair of different answers"):
        read_preferences(jsonl([]))


def test_history_pairs_a_tasks_passes_with_its_failures_across_steps(make_run):
    run = make_run(["FFT FF PP PE", "P FF PP PT"])
    pairs = [(pair.prompt, pair.chosen, pair.rejected) for pair in read_preferences(run.path)]
    assert pairs == [("Design it.0", "answer P0", f"answer F{n}") for n in (0, 1)]
    with pytest.raises(InputError, match="gives no pairs"):
        read_preferences(make_run(["FF PP"]).path)


def test_a_run_copies_its_pairs_without_held_out_ones_and_notices_a_change(make_run, jsonl):
    run = make_run(["PF"])
    dpo = recipe(algorithm="dpo", dpo={"pairs": str(jsonl([PAIR, PAIR | {"prompt": "3+3?"}]))})
    stage_training_data(dpo, SPLITS, run, dry_run=False)
    assert [pair.prompt for pair in read_preferences(pairs_file(run))] == ["2+2?"]
    (run.checkpoints_folder / "global_step_1").mkdir(parents=True)
    run.add_checkpoint(1, keep=1)
    stage_training_data(dpo, SPLITS, run, dry_run=False)
    jsonl([PAIR | {"rejected": "6"}])
    with pytest.raises(InputError, match="have changed"):
        stage_training_data(dpo, SPLITS, run, dry_run=False)
    own_copy = recipe(algorithm="dpo", dpo={"pairs": str(pairs_file(run))})
    stage_training_data(own_copy, SPLITS, run, dry_run=False)


def test_sft_on_tasks_without_solutions_is_refused_before_training(make_run):
    with pytest.raises(InputError, match="no training task has one"):
        stage_training_data(recipe(algorithm="sft"), SPLITS, make_run(["PF"]), dry_run=True)
