"""`doctor --train`: it passes where training works, and each of its checks can fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from magnon_verl.core.trainer.selftest import checks

CHECKS = ("training", "log-probs", "weight sync", "learning", "resume", "export")
IGNORE_TEMPERATURE = """
from magnon_verl.core.trainer.cpu import sampling

draw = sampling._draw
sampling._draw = lambda logits, request, rng: draw(logits * 0.8, request, rng)
"""


def doctor(folder, *words):
    result = subprocess.run(
        [Path(sys.executable).with_name("magnon-verl"), "doctor", "--train", *words],
        env={"OMP_NUM_THREADS": "1", **os.environ, "TMPDIR": str(folder)},
        capture_output=True,
        text=True,
        timeout=1500,
    )
    print(result.stdout, result.stderr)
    states = {line[8:21].strip(): line[:8].strip() for line in result.stdout.splitlines()}
    return result, states


@pytest.mark.parametrize(
    ("words", "engine"),
    [
        pytest.param(("cluster.cpu_ranks=2",), "fsdp2 on 2 ranks", marks=pytest.mark.training),
        pytest.param((), "one process", marks=pytest.mark.recipe),
    ],
)
def test_it_passes_on_a_cpu_and_leaves_nothing_behind(tmp_path, words, engine):
    result, states = doctor(tmp_path, "cluster.device=cpu", *words)
    assert result.returncode == 0
    assert [states[name] for name in CHECKS] == ["ok"] * len(CHECKS)
    assert engine in result.stdout
    assert not list(tmp_path.glob("magnon-*"))


@pytest.mark.recipe
def test_it_fails_where_the_sampler_ignores_the_temperature(tmp_path, monkeypatch):
    (tmp_path / "faulty_sampler.py").write_text(IGNORE_TEMPERATURE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("VERL_USE_EXTERNAL_MODULES", "faulty_sampler")
    result, states = doctor(tmp_path, "cluster.device=cpu")
    assert (result.returncode, states["log-probs"], states["files"]) == (1, "broken", "kept")


def test_a_run_that_cannot_start_is_reported_with_status_1(cli, tmp_path):
    outcome = cli("doctor", "--train", "base_model=./absent", "--run-dir", tmp_path / "kept")
    assert outcome.status == 1
    assert "broken  training     base_model: ./absent is not a folder" in outcome.out


def test_recipe_keys_without_train_and_a_used_folder_are_refused(cli, tmp_path):
    assert cli("doctor", "cluster.nodes=2").status == 2
    (tmp_path / "mine").touch()
    assert "is not empty" in cli("doctor", "--train", "--run-dir", tmp_path).err


def steps(rates=(0.1, 0.4, 0.7, 0.8), gaps=(0.001,) * 4, staleness=0):
    return [
        {
            "reward/pass_rate": rate,
            "training/rollout_probs_diff_mean": gap,
            "training/off_policy/trajectory_staleness_worst/max": staleness,
        }
        for rate, gap in zip(rates, gaps, strict=True)
    ]


@pytest.mark.parametrize(
    ("history", "failing"),
    [
        (steps(), []),
        (steps(gaps=(0.02, 0, 0, 0)), ["log-probs"]),
        (steps(gaps=(float("nan"),) * 4), ["log-probs", "weight sync"]),
        (steps(gaps=(0, 0, 0.02, 0)), ["weight sync"]),
        (steps(gaps=(0, 0.02, 0.02, 0.02), staleness=1), []),
        (steps(rates=(0.1,) * 4, staleness=1), ["weight sync", "learning"]),
        (steps(rates=(0.1, 0.5, 0.9, 0.1)), ["resume"]),
    ],
)
def test_each_fault_fails_its_own_check(history, failing):
    findings = [
        checks.log_probs_match(history),
        checks.weights_arrive(history),
        checks.reward_is_learned(history),
        checks.run_resumes(history, saved=3, resumed_from=3),
    ]
    assert [finding.name for finding in findings if not finding.ok] == failing
