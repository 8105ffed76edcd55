"""One run with the real cocotb reward, in three attempts: SIGKILL, Ctrl-C, and to the end."""

import ipaddress
import json
import re
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from downloads import STRACE

from magnon_verl.core.runs import RunDirectory, SampleRecord

pytestmark = pytest.mark.training

STEPS, SAVE_EVERY, SAMPLES = 12, 3, 16


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process.cmdline())
    return found


def leftovers(launch, started=()):
    """Processes and scratch files of a launch that are still there after a generous wait."""
    deadline = time.monotonic() + 30
    while True:
        folder = str(launch.directory.parent)
        here = [p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(folder)]
        left = [*living([*started, *here]), *(path.name for path in launch.scratch.iterdir())]
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(0.2)


def interrupt(launch, step, number):
    """Send a signal to the command alone, once the step is in the history."""
    run = RunDirectory(launch.directory)
    with launch.start() as command:
        while not any(record.step >= step for record in run.metrics()):
            if command.poll() is not None:
                pytest.fail(launch.explain(SimpleNamespace(stderr=command.stderr.read())))
            time.sleep(0.02)
        started = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(number)
        command.wait()
    left = leftovers(launch, started)
    return SimpleNamespace(status=command.returncode, left=left, summary=run.summary())


@pytest.fixture(scope="module")
def story(training, closed_network):
    launch = training(
        "grpo_eda_reward_v1",
        {
            "dataset.options": {"families": ["operator"]},
            "dataset.train_size": 6,
            "training.max_steps": STEPS,
            "training.save_every": SAVE_EVERY,
            "training.validate_every": 4,
            "validation.keep_best": False,
            "warm_start.steps": 2,
        },
    )
    killed = interrupt(launch, SAVE_EVERY + 1, signal.SIGKILL)
    cancelled = interrupt(launch, 2 * SAVE_EVERY + 1, signal.SIGINT)
    trace = launch.directory.with_name("trace")
    calls = "trace=connect,bind,listen,sendto,sendmsg,sendmmsg"
    tracer = [STRACE.path("strace"), "-f", "--seccomp-bpf", "-yy", "-s0", "-e", calls, "-o", trace]
    last = launch.run(prefix=tracer)
    assert last.returncode == 0, launch.explain(last)
    return SimpleNamespace(
        launch=launch,
        run=RunDirectory(launch.directory),
        killed=killed,
        cancelled=cancelled,
        last=last,
        left=leftovers(launch),
        trace=trace.read_text(errors="replace").splitlines(),
    )


def test_the_weights_moved_in_the_warm_start_and_again_under_grpo(story):
    from safetensors.numpy import load_file

    folders = (story.launch.model, story.run.path / "warm_start", story.run.summary().model)
    for before, after in pairwise(load_file(folder / "model.safetensors") for folder in folders):
        assert after.keys() == before.keys()
        for name, weights in before.items():
            assert 0 < abs(after[name] - weights).max() < 1e-3, name


def test_resuming_does_not_repeat_the_warm_start(story):
    assert story.run.log_file.read_text().count("warm start step") == 2


def test_each_ray_has_a_job_id_of_its_own_for_verls_weight_sockets(story):
    assert len(set(re.findall(r"Ray's job (\w+)", story.run.log_file.read_text()))) == 3


def test_cocotb_tells_answers_of_one_group_apart(story):
    scores = defaultdict(set)
    for sample in story.run.samples():
        if sample.reason != "truncated":
            scores[sample.group].add(sample.components["volterra.cocotb"])
    assert {0.0, 1.0} in scores.values()


def test_the_kl_loss_is_on(story):
    *_, last = story.run.metrics()
    assert last.metrics["actor/kl_coef"] == pytest.approx(0.05)
    assert last.metrics["actor/kl_loss"] > 0


def test_no_step_is_lost_from_the_history_or_doubled(story):
    steps = list(range(1, STEPS + 1))
    assert [record.step for record in story.run.metrics()] == steps
    assert Counter(sample.step for sample in story.run.samples()) == dict.fromkeys(steps, SAMPLES)
    summary = story.run.summary()
    assert (summary.status, summary.steps) == ("succeeded", STEPS)
    assert [entry.step for entry in summary.validation] == [0, 4, 8, 12]
    assert [event.run.attempt for event in story.run.events() if event.run] == [1, 2, 3]
    assert [checkpoint.step for checkpoint in story.run.checkpoints()] == [9, 12]


def test_a_step_done_again_has_the_same_tasks_answers_and_gradient(story):
    def answers(samples, step):
        return [(s.task_id, s.response, s.score) for s in samples if s.step == step]

    aside = story.run.path / "set_aside" / "attempt_1"
    lost = json.loads((aside / "metrics.jsonl").read_text().splitlines()[0])
    lines = (aside / "rewards.jsonl").read_text().splitlines()[:SAMPLES]
    step = lost["step"]
    assert step % SAVE_EVERY == 1
    assert answers(map(SampleRecord.model_validate_json, lines), step) == answers(
        story.run.samples(), step
    )
    (again,) = (record.metrics for record in story.run.metrics() if record.step == step)
    assert again["actor/grad_norm"] == pytest.approx(lost["metrics"]["actor/grad_norm"], rel=1e-3)


def test_an_interrupted_run_says_so(story):
    assert story.killed.summary.status == "failed"
    assert "resumes" in story.killed.summary.error
    assert (story.cancelled.status, story.cancelled.summary.status) == (130, "cancelled")


def test_no_process_or_scratch_file_is_left_behind(story):
    assert (story.killed.left, story.cancelled.left, story.left) == ([], [], [])


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_nothing_off_the_machine_is_contacted(story):
    address = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')
    sent = [line for line in story.trace if " bind(" not in line]
    found = {"".join(match) for line in sent for match in address.findall(line)}
    assert found
    assert [text for text in found if not is_loopback(text)] == []


def test_every_listener_is_on_loopback(story):
    listener = re.compile(r" listen\(\d+<TCP(?:v6)?:\[\[?([^\]]+?)\]?:\d+\]>")
    listening = [line for line in story.trace if " listen(" in line and "<UNIX" not in line]
    assert len(listening) > 3
    assert [line for line in listening if not is_loopback(listener.search(line)[1])] == []


def test_progress_goes_to_standard_error_and_the_result_to_standard_output(story):
    assert "Resuming after step" in story.last.stderr
    line = r"step 12/12  pass +\d+%  reward [\d.]+  volterra.cocotb [\d.]+  format [\d.]+  \S+ left"
    assert re.search(line, story.last.stderr)
    assert "Warning" not in story.last.stderr
    before, after, *by_tag, model = story.last.stdout.splitlines()
    assert all(line.startswith("  by ") for line in by_tag)
    assert before.startswith("Held-out pass rate before: ")
    assert after.startswith("Held-out pass rate after 12 steps: ")
    assert model == f"Model: {story.run.summary().model}"


def test_a_finished_run_is_not_trained_again(story):
    history = story.run.metrics_file.read_bytes()
    again = story.launch.run()
    assert (again.returncode, again.stdout) == (0, story.last.stdout)
    assert story.run.metrics_file.read_bytes() == history


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"dataset.seed": 1}, "the train data changed"),
        ({"reward_config.format_reward_weight": 0.1}, "the weight of a reward changed"),
        ({"reward_config.cocotb_timeout_s": 5}, "the setting of a reward changed"),
    ],
)
def test_resuming_refuses_changed_data_or_rewards(story, change, named):
    tasks = (story.run.data_folder / "train.jsonl").read_bytes()
    result = story.launch.run(change | {"training.max_steps": STEPS + 1})
    assert result.returncode == 2
    assert named in result.stderr
    assert (story.run.data_folder / "train.jsonl").read_bytes() == tasks
    assert story.run.summary().status == "succeeded"


def test_the_history_can_be_scored_again(story):
    run = story.run
    program = Path(sys.executable).with_name("magnon-verl")
    command = [program, "score", run.rewards_file, "--tasks", run.data_folder / "train.jsonl"]
    verdicts = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for sample, line in zip(run.samples(), verdicts.splitlines(), strict=True):
        assert sample.reason == "truncated" or json.loads(line)["score"] == sample.score


def mouseion(*arguments, **options):
    program = Path(sys.executable).with_name("magnon-verl")
    result = subprocess.run(
        [program, "mouseion", *arguments], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_lineage_is_valid_and_has_no_gap(story):
    lineage = mouseion("lineage", story.run.path)
    report = json.loads(mouseion("completeness", "-", input=lineage))
    assert (report["valid"], report["gaps"]) == (True, [])
    facts = ("base-model", "train-data", "recipe/grpo_eda_reward_v1", "iverilog=", '"verl ')
    assert [fact for fact in facts if fact not in lineage] == []
    resumed = [event.run for event in story.run.events() if event.run][1:]
    for run in resumed:
        checkpoint = f"attempt-{run.resumed_from.attempt}/checkpoint-{run.resumed_from.step}"
        assert re.search(rf"used\(\S+/attempt-{run.attempt}, \S+/{checkpoint},", lineage)


def test_every_checkpoint_is_in_the_lineage_intact_or_marked_as_deleted(story):
    lines = map(json.loads, mouseion("verify", story.run.path, "--lineage").splitlines())
    found = {line["asset"].rpartition("/")[2]: line["status"] for line in lines}
    checkpoints = [found.pop(f"checkpoint-{step}") for step in (3, 6, 9, 12)]
    assert checkpoints == ["deleted", "deleted", "intact", "intact"]
    assert found[f"rewards-{STEPS}"] == "intact"
    assert set(found.values()) == {"intact"}
