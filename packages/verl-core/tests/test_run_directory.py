"""The run directory, after the crashes that a real run has."""

import math
from datetime import UTC, datetime

import pytest

from magnon_verl.core.protocol.errors import InfrastructureError, InputError, MagnonError
from magnon_verl.core.protocol.run_hook import BaseModelInfo, RunInfo
from magnon_verl.core.runs import RunDirectory, RunWriter, SampleRecord
from magnon_verl.core.trainer.rollout.sample_buffer import SampleBuffer, reward_metrics


def sample(step=1, status="pass", group="g", **changes):
    score = {"pass": 1.0, "fail": 0.0, "error": None}[status]
    fields = {"score": score, "reward": score, "reason": status, "finish_reason": "stop"} | changes
    return SampleRecord(status=status, step=step, group=group, task_id="t", response="r", **fields)


def begin(run, attempt):
    info = RunInfo(
        run_id="r",
        attempt=attempt,
        started=datetime.now(UTC),
        directory=run.path,
        recipe_name="some_recipe",
        recipe={},
        device="cpu",
        base_model=BaseModelInfo(name="model", path=run.path),
        data=(),
        packages={},
        rewards={},
        resumed_from=(run.checkpoints() or [None])[-1],
    )
    run.start(info, max_steps=9)


@pytest.fixture
def run(tmp_path):
    """Killed while it saved step 4, with a complete checkpoint of step 2."""
    run = RunWriter(tmp_path / "run")
    with run.locked():
        begin(run, 1)
        for step in (1, 2, 3):
            run.add_validation(step, [sample(step)])
            run.add_step(step, {"loss": 1.0, "odd": math.nan}, [sample(step)])
        for step in (2, 4):
            (run.checkpoints_folder / f"global_step_{step}").mkdir(parents=True)
        run.add_checkpoint(2, keep=2)
    for file in (run.rewards_file, run.events_file):
        with file.open("a") as lines:
            lines.write('{"step": 4, "gro')
    return run


def test_a_killed_run_can_be_read_and_says_that_it_failed(run):
    assert run.summary().status == "failed"
    assert [record.step for record in run.samples()] == [1, 2, 3]
    assert [record.metrics for record in run.metrics()] == [{"loss": 1.0}] * 3


def test_resuming_sets_aside_all_that_follows_the_last_complete_checkpoint(run):
    with run.locked():
        begin(run, 2)
        summary = run.summary()
    assert (summary.status, summary.steps) == ("running", 2)
    for records in (run.metrics(), run.samples(), run.validation_samples(), summary.validation):
        assert [record.step for record in records] == [1, 2]
    assert [folder.name for folder in run.checkpoints_folder.iterdir()] == ["global_step_2"]
    assert [event.kind for event in run.events()] == ["start", "checkpoint_saved", "start"]
    assert '"step":3' in (run.path / "set_aside/attempt_1/rewards.jsonl").read_text()


def test_two_commands_cannot_share_a_directory(run):
    with run.locked(), pytest.raises(InputError, match="Another run"), RunWriter(run.path).locked():
        pass


@pytest.mark.parametrize("name", ["data/train.jsonl", "checkpoints/global_step_5/x", "verl.yaml"])
def test_a_folder_with_someone_elses_files_is_refused_and_left_alone(tmp_path, name):
    file = tmp_path / "project" / name
    file.parent.mkdir(parents=True)
    file.write_text("mine")
    for _ in range(2):
        with (
            pytest.raises(InputError, match="would replace"),
            RunWriter(tmp_path / "project").locked(),
        ):
            pass
    assert file.read_text() == "mine"


def test_the_files_of_an_attempt_that_was_refused_are_the_runs_own(tmp_path):
    run = RunWriter(tmp_path)
    with run.locked():
        run.data_folder.mkdir()
        (run.data_folder / "train.jsonl").touch()
    with run.locked():
        assert run.is_live()


def test_checkpoints_are_not_deleted_because_the_events_were_lost(run):
    run.events_file.unlink()
    with pytest.raises(InputError, match="global_step_"), run.locked():
        pass


def test_a_moved_run_finds_its_checkpoints(run, tmp_path):
    moved = RunDirectory(run.path.rename(tmp_path / "elsewhere"))
    assert [found.path for found in moved.checkpoints()] == [
        moved.path / "checkpoints/global_step_2"
    ]


def test_a_newer_format_is_refused(run):
    run.run_file.write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        run.info()


def test_a_damaged_line_is_reported_with_its_number(run):
    with run.metrics_file.open("a") as lines:
        lines.write("{}\n")
    with pytest.raises(InputError, match=r"metrics\.jsonl:4"):
        list(run.metrics())


def fill(buffer, records):
    for number, record in enumerate(records):
        buffer.add(record, number % 2, validating=False)
        buffer.check()


def test_occasional_errors_do_not_stop_a_run_but_a_majority_does():
    buffer = SampleBuffer(group_size=2, prompts_per_step=2)
    fill(buffer, [sample(status="error"), sample(), sample(status="fail")] * 40)
    with pytest.raises(InfrastructureError, match=r"mostly router_unavailable.*It is down"):
        fill(
            buffer, [sample(status="error", reason="router_unavailable", feedback="It is down")] * 7
        )


@pytest.mark.parametrize("name", ["actor/grad_norm", "critic/grad_norm"])
def test_a_run_whose_updates_are_all_skipped_stops(name):
    buffer = SampleBuffer(group_size=2, prompts_per_step=2)
    for norm in [math.inf] * 9 + [1.0] + [math.nan] * 9:
        assert buffer.add_update({name: norm}) == {"training/update_skipped": norm != 1}
        buffer.check()
    buffer.add_update({name: math.nan})
    with pytest.raises(MagnonError, match="not finite in 10 steps"):
        buffer.check()


def test_a_run_that_masks_every_answer_stops():
    with pytest.raises(InputError, match="max_response_tokens"):
        fill(SampleBuffer(2, 2), [sample(status="fail", reward=None, finish_reason="length")] * 12)


def test_errors_are_counted_and_do_not_lower_the_pass_rate():
    metrics = reward_metrics(
        [[sample(), sample(status="error")], [sample(), sample(status="fail")]]
    )
    assert metrics["reward/errors"] == 1
    assert metrics["reward/pass_rate"] == metrics["reward/mean"] == pytest.approx(2 / 3)
    assert metrics["reward/varied_groups"] == 0.5
