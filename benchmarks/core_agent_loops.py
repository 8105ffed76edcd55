"""What a step's agent loops cost each process, with a sampler that answers at once.

Ray, VeRL's trainer and queue, the tokenizer, the `format` reward and the run directory are real.
There is no model, so the sampler's log-probabilities are taken on trust and no update is made.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
from _tables import publish

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GROUP, TOKENS = 8, 8000
WARM_UP_PROMPTS = 16
PARAGRAPH = "The carry of one adder feeds the next, so the sum settles from the lowest bit up. "


class InstantSampler:
    """Stands where VeRL's client of the rollout servers does."""

    def __init__(self, tokenizer):
        ending = [*tokenizer.encode("\n```verilog\nassign y = a;\n```"), tokenizer.eos_token_id]
        self.tokens = (tokenizer.encode(PARAGRAPH) * TOKENS)[: TOKENS - len(ending)] + ending
        self.calls = 0

    async def generate(self, **_):
        self.calls += 1
        steps = {"min_global_steps": 0, "max_global_steps": 0}
        tokens = [1000 + self.calls, *self.tokens[1:]]  # no two answers are scored as one
        return SimpleNamespace(token_ids=tokens, log_probs=[-0.5] * TOKENS, extra_fields=steps)


def cpu_seconds():
    """For this process and each that it has started, by id."""
    found = {}
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            found[process.pid] = sum(process.cpu_times()[:2])
    return found


def specify(folder, prompts, workers):
    from magnon_verl.core.recipes import load_recipe
    from magnon_verl.core.runs import RunWriter
    from magnon_verl.core.trainer.launch.preparation import prepare
    from magnon_verl.core.trainer.launch.run_spec import RunSpec

    rows = ({"id": str(n), "reward": "format", "prompt": f"Task {n}"} for n in range(prompts + 64))
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sizes = {"prompts_per_step": prompts, "max_prompt_tokens": 128, "max_response_tokens": TOKENS}
    fields = {
        "base_model": MODEL,
        "dataset": {"path": str(folder / "tasks.jsonl"), "test_size": 1},
        "training": sizes | {"rollout_n": GROUP},
        "cluster": {"device": "cpu", "cpu_ranks": 2, "agent_workers": workers},
        "verl": {"algorithm.rollout_correction.bypass_mode": True},
    }
    (folder / "recipe.yaml").write_text(json.dumps(fields))
    recipe = load_recipe(folder / "recipe.yaml")
    return RunSpec(recipe=recipe, run=prepare(recipe, RunWriter(folder / "run"), dry_run=False))


def measure(folder, prompts, workers):
    """One step's sampling, advantages and records, on a Ray of its own."""
    from magnon_verl.core.machinery.imports import quick_imports
    from magnon_verl.core.trainer.launch.run_spec import Hardware
    from magnon_verl.core.trainer.launch.variables import loopback_variables, worker_variables

    spec, hardware = specify(folder, prompts, workers), Hardware(device="cpu", gpus_per_node=2)
    os.environ.update(loopback_variables() | worker_variables(spec, hardware))
    with quick_imports():
        import transfer_queue
        from transformers import AutoTokenizer
        from verl.trainer.ppo.v1 import get_trainer_cls

        from magnon_verl.core.trainer.launch.embedded_ray import EmbeddedRay
        from magnon_verl.core.trainer.launch.session import Session
        from magnon_verl.core.trainer.verl.agent_loop_manager import start_agent_loops
        from magnon_verl.core.trainer.verl.sample_queue import start_queue
        from magnon_verl.core.trainer.verl.steering import Steering
        from magnon_verl.core.trainer.verl.trainer import RunRecorder

    ray = EmbeddedRay(spec, hardware, folder)
    config = Session(spec, hardware).config
    config.transfer_queue.backend.SimpleStorage.num_data_storage_units = 8  # as on GPUs
    ray.start()
    spec.directory.start(spec.run, 2)
    start_queue(config)
    trainer = type("Trainer", (Steering, RunRecorder, get_trainer_cls("sync")), {})(config)
    trainer._init_resource_pool_mgr()
    trainer._init_tokenizer()
    trainer._init_dataloader()
    sampler = InstantSampler(AutoTokenizer.from_pretrained(MODEL))
    trainer.agent_loop_manager = start_agent_loops(config, trainer.samples, sampler)

    def step(number, size):
        trainer.global_steps = number
        trainer._add_prompts_to_generate(size)
        batch, _ = trainer.replay_buffer.sample(number, "train", size)
        metrics = {}
        batch = trainer._compute_advantage(trainer._compute_old_log_prob(batch, metrics), metrics)
        trainer._compute_metrics(batch, metrics, {"step": 1.0}, global_steps=number, epoch=0)
        assert (len(batch.keys), metrics["reward/pass_rate"]) == (size * GROUP, 1)
        transfer_queue.kv_clear(keys=batch.keys, partition_id="train")

    step(1, WARM_UP_PROMPTS)
    before = cpu_seconds()
    step(2, prompts)
    spent = {pid: seconds - before.get(pid, 0) for pid, seconds in cpu_seconds().items()}
    started = getattr(trainer.agent_loop_manager, "_workers", ())
    return {
        "workers": len(started),
        "trainer": spent[os.getpid()],
        "most": max(spent.values()),
        "all": sum(spent.values()),
    }


def in_a_process(prompts, workers):
    from magnon_verl.core.machinery.processes import ProcessTree

    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--measure", json.dumps([folder, prompts, workers])]
        variables = os.environ | {"OMP_NUM_THREADS": "1", "TMPDIR": folder}
        with open(Path(folder, "log"), "w") as log:
            child = subprocess.Popen(
                command, env=variables, stdout=log, stderr=log, start_new_session=True
            )
            child.wait()
        ProcessTree(child.pid).kill_descendants()
        if child.returncode:
            sys.exit(Path(folder, "log").read_text()[-4000:])
        return json.loads(Path(folder, "cost.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the smallest, unpublished")
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        folder, prompts, workers = options.measure
        cost = measure(Path(folder), prompts, workers)
        Path(folder, "cost.json").write_text(json.dumps(cost))
        os._exit(0)
    rows = []
    for prompts, workers in [(51, 0), (51, None), (512, None)][: 1 if options.quick else 3]:
        cost = in_a_process(prompts, workers)
        where = f"{cost['workers']} workers" if cost["workers"] else "the trainer's process"
        seconds = [f"{cost[name]:.1f} s" for name in ("trainer", "most", "all")]
        rows.append([f"{prompts * GROUP:,}", where, *seconds])
        print(*rows[-1], sep="  ", flush=True)
    header = ["samples", "agent loops run in", "trainer", "busiest process", "all processes"]
    if not options.quick:
        publish("agent-loops", header, rows)


if __name__ == "__main__":
    main()
