"""Which checkpoint is best, and when validation has stalled."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from magnon_verl.core.runs import Validation
from magnon_verl.core.runs.best import has_stalled


def validated_run(make_run, rates, split="test", **validation):
    """A run that has kept its latest checkpoint, after one for each of these pass rates."""
    run = make_run([], recipe={"validation": validation}, finish=False)
    for step, rate in enumerate(rates, 1):
        run.add_validation(step, [], split, Validation(step=step, pass_rate=rate, tasks=10))
        model = run.checkpoints_folder / f"global_step_{step}" / "actor" / "huggingface"
        model.mkdir(parents=True)
        (model / "config.json").write_text("{}")
        save_file({"weight": np.zeros(1, np.float32)}, model / "model.safetensors")
        (model / "step").write_text(str(step))
        run.add_checkpoint(step, keep=1)
    return run


@pytest.mark.parametrize(
    ("rates", "options", "kept"),
    [
        ((0.2, 0.7, 0.4, 0.5), {}, [2, 4]),
        ((0.2, 0.7, 0.4, 0.8), {}, [4]),
        ((0.2, 0.7, 0.4, 0.5), {"keep_best": False}, [4]),
        ((0.9, 0.1, 0.2), {"split": "b", "sets": {"b": "b.jsonl"}, "select_by": "b"}, [1, 3]),
    ],
)
def test_the_best_is_kept_beside_the_latest(make_run, rates, options, kept):
    run = validated_run(make_run, rates, **options)
    assert [checkpoint.step for checkpoint in run.checkpoints()] == kept
    assert len(list(run.checkpoints_folder.iterdir())) == len(kept)


def test_export_points_to_the_best_and_exports_it_when_asked(make_run, command, tmp_path):
    run = validated_run(make_run, (0.2, 0.7, 0.4))
    assert (
        "step 2 passed 70.0%. --step best" in command("export", run.path, "-o", tmp_path / "a")[2]
    )
    assert command("export", run.path, "-o", tmp_path / "b", "--step", "best")[0] == 0
    assert [(tmp_path / name / "step").read_text() for name in "ab"] == ["3", "2"]


@pytest.mark.parametrize(
    ("rates", "margin", "stalled"),
    [
        ((0.1, 0.1), 0, False),
        ((0.1, 0.1, 0.1), 0, True),
        ((0.5, 0.2, 0.4), 0, True),
        ((0.1, 0.1, 0.2, 0.1), 0, False),
        ((0.7, 0.75, 0.8), 0.1, True),
        ((0.1, 0.16, 0.22), 0.1, False),
    ],
)
def test_two_validations_without_a_new_best_are_a_stall(rates, margin, stalled):
    history = [Validation(step=step, pass_rate=rate, tasks=1) for step, rate in enumerate(rates)]
    assert has_stalled(history, 2, margin) == stalled
