"""What `train` does without starting Ray: refusing mistakes, and building GPU configurations."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.options import parse_assignments
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.trainer.launch.hardware import choose_hardware
from magnon_verl.core.trainer.launch.preparation import prepare
from magnon_verl.core.trainer.launch.run_spec import RunSpec

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def launch(training, closed_network):
    return training("grpo_eda_reward_v1", {"dataset.options": {"families": ["operator"]}})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"training.max_step": 3}, "Did you mean training.max_steps?"),
        ({"reward_config.volterra.cocotbb.weight": 1}, "volterra.cocotbb"),
        ({"reward_config.volterra.cocotb.colour": 1}, "colour"),
        ({"base_model": "./no-such-model"}, "no-such-model is not a folder"),
        ({"base_model": "no-such/model"}, "no-such/model is neither a folder nor a model"),
        ({"dataset": "no-such-tasks.jsonl"}, "no-such-tasks.jsonl"),
        ({"training.max_prompt_tokens": 5}, "6 of 6 prompts are longer than"),
    ],
)
def test_a_mistake_gets_one_line_before_ray_starts(launch, mistake, message):
    result = launch.run(mistake, HF_HUB_OFFLINE="1")
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert message in line
    run = RunDirectory(launch.directory)
    assert not run.exists()
    assert not run.log_file.exists() or "RAY_BACKEND_LOG_LEVEL" not in run.log_file.read_text()


def test_verl_mock_resolves_private_names_without_asking_anyone(launch, tmp_path):
    names = ["base_model=private/model", "dataset=private/tasks", "ray_address=ray://127.0.0.1:1"]
    command = [launch.command()[0], "train", "grpo_eda_reward_v1", *names, "--run-dir", tmp_path]
    variables = {"VERL_MOCK": "true", "CUDA_VISIBLE_DEVICES": "0,1"}
    result = subprocess.run(
        [*command, "reward_router=http://127.0.0.1:1"],
        env=launch.environment() | variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert yaml.safe_load(result.stdout)["actor_rollout_ref"]["model"]["path"] == "private/model"
    assert json.loads((tmp_path / "summary.json").read_text())["status"] == "dry_run"
    assert not (tmp_path / "metrics.jsonl").exists()


def test_a_dry_run_uses_the_visible_gpus_and_keeps_nothing(launch, tmp_path):
    command = [*launch.command({"cluster.device": "auto"})[:-1], tmp_path / "run", "--dry-run"]
    variables = launch.environment() | {"CUDA_VISIBLE_DEVICES": "4,5"}
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert yaml.safe_load(result.stdout)["trainer"]["n_gpus_per_node"] == 2
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def gpu_config(tmp_path_factory):
    """The part of `--dry-run` that asks VeRL, in this process."""
    from magnon_verl.core.trainer.launch.verl_config import build_config

    unread = load_recipe("grpo_eda_reward_v1", {"dataset": "private/tasks"})
    run = prepare(unread, RunDirectory(tmp_path_factory.mktemp("run")), dry_run=True)

    def build(name, overrides=None):
        recipe = load_recipe(name, overrides)
        order = RunSpec(recipe=recipe, run=run, dry_run=True)
        return build_config(order, choose_hardware(recipe, None))

    return build


@pytest.mark.parametrize("name", registry.names("recipes"))
def test_verl_accepts_every_recipe_for_gpus(gpu_config, name):
    config = gpu_config(name)
    assert config.trainer.device == "cuda"
    assert config.actor_rollout_ref.actor.strategy == "fsdp2"
    assert config.actor_rollout_ref.rollout.name == "vllm"


def test_the_production_recipe_reaches_verl(gpu_config):
    config = gpu_config("grpo_eda_reward_v1")
    actor = config.actor_rollout_ref.actor
    assert (config.trainer.total_training_steps, config.actor_rollout_ref.rollout.n) == (500, 8)
    assert (actor.use_kl_loss, actor.kl_loss_coef, actor.optim.lr) == (True, 0.05, 1e-6)
    assert config.magnon.reward_settings["volterra.cocotb"]["timeout_s"] == 120
    weights = load_recipe("grpo_eda_reward_v1").reward_weights
    assert weights == {"volterra.cocotb": 0.7, "format": 0.3}


def test_generation_can_have_gpus_of_its_own(gpu_config):
    config = gpu_config(EXAMPLES / "four_plus_four.yaml")
    rollout = config.actor_rollout_ref.rollout
    assert (config.trainer.n_gpus_per_node, rollout.n_gpus_per_node) == (4, 4)
    assert rollout.tensor_model_parallel_size == 2
    assert config.trainer.v1.trainer_mode == "separate_async"


def test_the_slurm_script_starts_a_node_each_and_a_run_that_verl_accepts(gpu_config, tmp_path):
    programs = {
        "scontrol": "printf 'one\\ntwo\\n'",
        "getent": 'echo "127.0.1.1 STREAM $2"; echo "192.0.2.7 STREAM $2"',
        "srun": f'cd {tmp_path}; printf "%q " "$@" > $$.part; mv $$.part $$.call\n'
        'case "$*" in *magnon-verl*) until [ $(ls *.call | wc -l) = 5 ]; do sleep 0.1; '
        "done;; esac",
    }
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}:/usr/bin:/bin",
        "SLURM_JOB_NODELIST": "one,two",
        "SLURM_JOB_NUM_NODES": "2",
        "SLURM_GPUS_ON_NODE": "8",
    }
    script = ["bash", EXAMPLES / "slurm.sbatch", "grpo_eda_reward_v1", "training.max_steps=9"]
    subprocess.run(script, env=variables, check=True, timeout=120)
    calls = [shlex.split(file.read_text()) for file in tmp_path.glob("*.call")]
    assert sum("--block" in call for call in calls) == 2
    assert sum("--address=192.0.2.7:6379" in call for call in calls) == 1
    assert "#SBATCH --mem=0\n" in script[1].read_text()
    (train,) = (call[call.index("train") + 1 :] for call in calls if "magnon-verl" in call)
    trainer = gpu_config(train[0], parse_assignments(train[1:])).trainer
    assert (trainer.nnodes, trainer.n_gpus_per_node, trainer.total_training_steps) == (2, 8, 9)


def test_any_verl_setting_passes_through_and_a_misspelt_one_is_named(gpu_config):
    key = "verl.actor_rollout_ref.actor.clip_ratio_high"
    assert (
        gpu_config("grpo_eda_reward_v1", {key: 0.28}).actor_rollout_ref.actor.clip_ratio_high
        == 0.28
    )
    with pytest.raises(InputError, match=f"Did you mean {key}"):
        gpu_config("grpo_eda_reward_v1", {key + "t": 0.28})


def test_what_verl_refuses_is_reported_in_its_words(gpu_config):
    with pytest.raises(InputError, match=r"VeRL refuses.*loss_agg_mode"):
        gpu_config("grpo_eda_reward_v1", {"verl.actor_rollout_ref.actor.loss_agg_mode": "most"})


@pytest.mark.parametrize("name", registry.names("recipes"))
def test_verl_accepts_every_recipe_for_a_cpu(gpu_config, name):
    assert gpu_config(name, {"cluster.device": "cpu"}).trainer.device == "cpu"


def test_lora_and_the_critic_reach_verl_on_gpus(gpu_config):
    config = gpu_config("ppo_eda_reward_v1", {"lora.rank": 8})
    model = config.actor_rollout_ref.model
    assert (model.lora_rank, model.lora_alpha, model.lora.merge) == (8, 16, True)
    assert (config.algorithm.adv_estimator, config.trainer.critic_warmup) == ("gae", 11)
    assert (config.critic.strategy, config.critic.model.path) == ("fsdp2", model.path)


def test_an_engine_that_would_leave_the_channels_out_is_refused(gpu_config):
    with pytest.raises(InputError, match="strategy is fsdp, but the SFT, DPO and distillation"):
        gpu_config("composer_eda_v1", {"verl.actor_rollout_ref.actor.strategy": "fsdp"})
