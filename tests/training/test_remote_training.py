"""Training through a reward router that misbehaves, on a Ray cluster, and from stock VeRL."""

import json
import re
import shlex
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import fmean, stdev
from types import SimpleNamespace

import pytest

from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.runs import RunDirectory

pytestmark = pytest.mark.training

GROUP = 4
TOKEN = "a-token-for-this-test"
# With a penalty, truncated answers are scored too, so the router sees every sample.
TINY = {
    "dataset.options": {"families": ["operator"]},
    "training.truncated": "penalty",
    "training.length_penalty": 0,
    "training.kl_coeff": 0,
    "training.max_steps": 20,
    "training.save_every": 1,
}
STORAGE = "transfer_queue.backend.SimpleStorage"
ERROR = Verdict.error("missing_tool", "The simulator has gone.")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        versions = {"reward": self.server.version}
        names = ("volterra.cocotb", "format")
        self.reply(
            {"environments": [], "rewards": [{"name": n, "versions": versions} for n in names]}
        )

    def do_POST(self):
        samples = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["samples"]
        verdicts = [self.server.judge(s["id"]).model_dump() | {"id": s["id"]} for s in samples]
        self.reply({"verdicts": verdicts})

    def reply(self, document):
        self.send_response(200 if self.headers["Authorization"] == f"Bearer {TOKEN}" else 401)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


class ScriptedRouter(ThreadingHTTPServer):
    """Answers `script(router, step, member)`. Each training task comes once in each step."""

    request_queue_size = 64

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.version = script, "1"
        self.seen, self.lock = Counter(), threading.Lock()
        self.variables = {
            "MAGNON_VERL_REWARD_ROUTER": f"http://127.0.0.1:{self.server_port}",
            "MAGNON_VERL_TOKEN": TOKEN,
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def judge(self, task):
        if "-test-" in task:
            return ERROR
        with self.lock:
            earlier, member = divmod(self.seen[task], GROUP)
            self.seen[task] += 1
        return self.script(self, earlier + 1, member)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def graded(member):
    return Verdict.passed(score=0.7 + member / 10)


@pytest.fixture(scope="module")
def erring(training, closed_network):
    def script(router, step, member):
        survivors = {1: 1, 2: 3}.get(step, 0)
        return graded(member) if member < survivors else ERROR

    launch = training("grpo_eda_reward_v1", TINY)
    with ScriptedRouter(script) as router:
        result = launch.run(**router.variables)
    run = RunDirectory(launch.directory)
    steps = {record.step: record.metrics for record in run.metrics()}
    assert list(steps) == [1, 2], launch.explain(result)
    return SimpleNamespace(launch=launch, result=result, run=run, steps=steps)


def test_a_lone_survivor_gets_no_advantage(erring):
    step = erring.steps[1]
    assert (step["reward/errors"], step["reward/mean"]) == (12, pytest.approx(0.7))
    assert step["critic/advantages/max"] == step["critic/advantages/min"] == 0
    assert step["actor/grad_norm"] == 0


def test_an_error_is_left_out_of_its_group_and_not_scored_zero(erring):
    rewards = defaultdict(list)
    for sample in erring.run.samples():
        if sample.step == 2:
            rewards[sample.group].append(sample.reward)
    assert [group.count(None) for group in rewards.values()] == [1] * 4
    survivors = [0.7, 0.8, 0.9]
    extreme = (max(survivors) - fmean(survivors)) / stdev(survivors)
    step = erring.steps[2]
    assert step["critic/score/min"] == pytest.approx(0.7)
    assert step["critic/advantages/max"] == pytest.approx(extreme, abs=1e-3)
    assert step["critic/advantages/min"] == pytest.approx(-extreme, abs=1e-3)
    assert step["actor/grad_norm"] > 0


def test_validation_counts_an_error_as_not_passed(erring):
    (entry,) = erring.run.summary().validation
    assert (entry.pass_rate, entry.tasks, entry.reasons) == (0, 2, {"missing_tool": 2})


def test_a_run_whose_rewards_keep_erring_stops_and_names_the_cause(erring):
    summary = erring.run.summary()
    assert (erring.result.returncode, summary.status) == (1, "failed")
    for message in (erring.result.stderr, summary.error):
        assert "missing_tool" in message
        assert ERROR.feedback in message
    assert "Traceback" not in erring.result.stderr


def test_without_verl_mock_nothing_goes_to_wandb(erring):
    assert not list(erring.run.path.rglob("*.wandb"))


@pytest.fixture(scope="module")
def ray_cluster(module_ray_nodes):
    module_ray_nodes.add_node("--num-cpus=16", "--num-gpus=1")
    module_ray_nodes.add_node("--num-cpus=1")
    return module_ray_nodes


@pytest.fixture(scope="module")
def redeployed(training, ray_cluster):
    def script(router, step, member):
        router.version = "1" if step < 3 else "2"
        return graded(member)

    # Two of these land on the node that has one CPU.
    launch = training("grpo_eda_reward_v1", TINY | {f"verl.{STORAGE}.num_data_storage_units": 4})
    with ScriptedRouter(script) as router:
        variables = router.variables | {
            "RAY_ADDRESS": ray_cluster.client_address,
            "VERL_MOCK": "false",
        }
        result = launch.run(**variables)
        assert "mid-run" in result.stderr, launch.explain(result)
        resumed = launch.run(**variables)
    return SimpleNamespace(result=result, resumed=resumed, run=RunDirectory(launch.directory))


def test_a_run_stops_before_it_learns_from_a_changed_reward(redeployed):
    assert redeployed.result.returncode == 2
    assert [record.step for record in redeployed.run.metrics()] == [1, 2]
    assert redeployed.run.info().rewards["volterra.cocotb"] == {"reward": "1"}
    assert redeployed.resumed.returncode == 2
    assert "--accept-new-versions" in redeployed.resumed.stderr


def test_a_run_on_a_cluster_keeps_its_log_and_logs_to_offline_wandb(redeployed, ray_cluster):
    assert redeployed.run.info().recipe["ray_address"] == ray_cluster.client_address
    assert "actor/grad_norm" in redeployed.run.log_file.read_text()
    (file,) = redeployed.run.path.glob("wandb/offline-run-*/*.wandb")
    assert b"magnon-verl" in file.read_bytes()
    assert b"reward/pass_rate" in file.read_bytes()
    assert TOKEN not in redeployed.run.run_file.read_text() + redeployed.run.log_file.read_text()


def test_agent_loops_are_spread_over_the_nodes_and_lose_no_sample(redeployed):
    assert "Agent loops run in 2 processes on 2 of 2 nodes" in redeployed.run.log_file.read_text()
    assert Counter(sample.step for sample in redeployed.run.samples()) == {1: 16, 2: 16}


def documented_command():
    page = Path(__file__).parents[2] / "docs" / "recipes.md"
    (block,) = re.findall(r"python -m verl\.trainer\.main_ppo \\\n[^`]*", page.read_text())
    return [sys.executable, *shlex.split(block.replace("\\\n", " "))[1:]]


def test_stock_verl_trains_with_the_documented_settings(erring, ray_cluster, tmp_path):
    from magnon_verl.core.trainer.launch.verl_config import CPU

    program = Path(sys.executable).with_name("magnon-verl")
    for split in ("train", "test"):
        tasks = erring.run.data_folder / f"{split}.jsonl"
        export = [program, "data", "export", tasks, "-o", tmp_path / f"{split}.parquet"]
        subprocess.run(export, check=True)
    small = {
        "ray_kwargs.ray_init.runtime_env.env_vars.VERL_PLATFORM": "cpu",
        "actor_rollout_ref.model.path": erring.launch.model,
        "actor_rollout_ref.actor.ppo_mini_batch_size": 4,
        "actor_rollout_ref.rollout.agent.num_workers": 1,
        "data.train_files": tmp_path / "train.parquet",
        "data.val_files": tmp_path / "test.parquet",
        "data.train_batch_size": 4,
        "data.max_response_length": 32,
        "data.dataloader_num_workers": 0,
        "trainer.total_training_steps": 1,
        "trainer.val_before_train": False,
        # Stock VeRL's queue would wait for ever if it chose the small node and found it taken.
        f"{STORAGE}.required_node_resource": "GPU",
    }
    plain = {key: value for key, value in CPU.items() if not isinstance(value, dict)}
    result = subprocess.run(
        [*documented_command(), *(f"++{key}={value}" for key, value in (plain | small).items())],
        env=erring.launch.environment()
        | {"RAY_ADDRESS": ray_cluster.address, "VERL_PLATFORM": "cpu"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=1500,
    )
    assert result.returncode == 0, result.stderr[-6000:]
    metrics = dict(re.findall(r" - (\S+?):(?:np\.\w+\()?([-\d.e]+)", result.stdout))
    assert float(metrics["critic/score/max"]) == pytest.approx(1)
    assert float(metrics["critic/score/min"]) < 1
    assert float(metrics["actor/grad_norm"]) > 0
