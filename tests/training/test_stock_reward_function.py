"""VeRL's own entry point and agent loop, with nothing of ours but `compute_score` and a CPU."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from magnon_verl.core.machinery.readers.verl_rows import write_verl_parquet
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.trainer.launch.tasks import gather_tasks

pytestmark = [pytest.mark.training, pytest.mark.peer]

GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "other-trainers.md"
RECIPE = "algorithm: grpo\nbase_model: tiny\ndataset: {generator: envs.math}\n"


def test_the_guides_command_trains_a_step(training, ray_nodes, tmp_path):
    from magnon_verl.core.trainer.launch.verl_config import CPU

    (tmp_path / "sums.yaml").write_text(RECIPE)
    tiny = training(str(tmp_path / "sums.yaml"), {})
    splits = gather_tasks(load_recipe(tiny.recipe, tiny.overrides)).splits
    for name in ("train", "test"):
        write_verl_parquet(((row.id, row) for row in splits[name]), tmp_path / f"{name}.parquet")
    settings = {key: value for key, value in CPU.items() if not isinstance(value, dict)} | {
        "reward.custom_reward_function.reward_kwargs.workers": 1,
        "actor_rollout_ref.actor.ppo_mini_batch_size": 4,
        # Only for the CPU's engine and sampler. The agent loop and the advantages are VeRL's.
        "actor_rollout_ref.model.external_lib": "magnon_verl.core.trainer.glue",
        "actor_rollout_ref.model.path": tiny.model,
        "actor_rollout_ref.rollout.agent.num_workers": 1,
        "data.dataloader_num_workers": 0,
        "data.max_response_length": tiny.overrides["training.max_response_tokens"],
        "data.train_batch_size": 4,
        "data.train_files": tmp_path / "train.parquet",
        "data.val_files": tmp_path / "test.parquet",
        "ray_kwargs.ray_init.runtime_env.env_vars.VERL_PLATFORM": "cpu",
        "trainer.total_training_steps": 1,
    }
    (arguments,) = re.findall(r"^python (-m verl[^`]*)", GUIDE.read_text(), re.MULTILINE)
    command = [sys.executable, *shlex.split(arguments.replace("\\\n", " "))]
    command += [f"++{key}={value}" for key, value in settings.items()]
    ray_nodes.add_node("--num-cpus=16", "--num-gpus=1")
    variables = tiny.environment() | {"RAY_ADDRESS": ray_nodes.address, "VERL_PLATFORM": "cpu"}
    done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]
    metrics = dict(re.findall(r" - (\S+?):(?:np\.\w+\()?([-\d.e]+)", done.stdout))
    assert (float(metrics["critic/score/min"]), float(metrics["critic/score/max"])) == (0, 1)
    assert float(metrics["actor/grad_norm"]) > 0
    assert float(metrics["val-aux/envs.math/error/mean@1"]) == 0
