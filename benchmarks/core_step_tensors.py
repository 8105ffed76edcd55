"""What the trainer's process spends on a step's tensors after sampling. It starts no Ray.

VeRL's own methods run on random tensors, with a dictionary in the place of its queue.
"""

import ctypes
import os
import time
from statistics import median
from types import SimpleNamespace

from _tables import publish

from magnon_verl.core.machinery.imports import quick_imports

# As in a run on GPUs. Torch reads them once, so they are set before it is imported.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
os.environ["OMP_NUM_THREADS"] = "1"

with quick_imports():
    import torch
    import transfer_queue
    from hydra import compose, initialize_config_module
    from tensordict import NonTensorStack, TensorDict
    from verl.trainer.ppo.v1.trainer_base import PPOTrainer

    from magnon_verl.core.trainer.rollout.sample_buffer import policy_metrics
    from magnon_verl.core.trainer.verl.advantages import GRPO

SAMPLES, GROUP, PROMPT, TOKENS = 408, 8, 40, 8000
M_MMAP_THRESHOLD = -3


class Queue:
    """Holds each field by sample, and packs it again for every reader, as VeRL's queue does."""

    def __init__(self):
        scores = torch.zeros(SAMPLES, TOKENS)
        scores[:, -1] = torch.rand(SAMPLES)
        self.plain = {"uid": [str(n // GROUP) for n in range(SAMPLES)], "num_turns": [2] * SAMPLES}
        tensors = {
            "prompts": torch.ones(SAMPLES, PROMPT, dtype=torch.long),
            "responses": torch.ones(SAMPLES, TOKENS, dtype=torch.long),
            "response_mask": torch.ones(SAMPLES, TOKENS, dtype=torch.long),
            "rm_scores": scores,
            "rollout_log_probs": -torch.rand(SAMPLES, TOKENS),
            "log_probs": -torch.rand(SAMPLES, PROMPT + TOKENS),
            "entropy": torch.rand(SAMPLES, PROMPT + TOKENS),
        }
        self.rows = {name: tensor.unbind() for name, tensor in tensors.items()}
        self.batch = transfer_queue.KVBatchMeta(
            partition_id="train",
            keys=[f"{n // GROUP}_{n % GROUP}_0" for n in range(SAMPLES)],
            tags=[{"min_global_steps": 0, "max_global_steps": 0}] * SAMPLES,
        )

    def get(self, select_fields, **_):
        found = {}
        for name in select_fields:
            if name in self.plain:
                found[name] = NonTensorStack(*self.plain[name])
            elif name in self.rows:
                found[name] = torch.nested.as_nested_tensor(self.rows[name], layout=torch.jagged)
        return TensorDict(found, batch_size=SAMPLES)

    def put(self, fields, **_):
        self.rows |= {name: tensor.unbind() for name, tensor in fields.items()}
        return self.batch


def step_seconds(config):
    queue, metrics = Queue(), {}
    transfer_queue.kv_batch_get, transfer_queue.kv_batch_put = queue.get, queue.put
    trainer = SimpleNamespace(
        config=config,
        use_critic=False,
        actor_rollout_wg=SimpleNamespace(compute_log_prob=lambda batch: batch),
        _rollout_moe_lb_metrics_accumulator=None,
        _get_n_gpus_for_throughput=lambda: 8,
    )
    started = time.process_time()
    PPOTrainer._compute_old_log_prob(trainer, queue.batch, metrics)
    PPOTrainer._compute_advantage(trainer, queue.batch, metrics)
    PPOTrainer._compute_metrics(trainer, queue.batch, metrics, {"step": 1.0}, 1, 0)
    compared = "policy/sampler_kl" in policy_metrics(metrics)
    assert compared != config.algorithm.rollout_correction.bypass_mode
    return time.process_time() - started


def main():
    # glibc maps fresh memory for each block over 32 MiB. A tenth of a step gets a tenth of that.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25 // 10)
    with initialize_config_module("verl.trainer.config", version_base=None):
        config = compose("ppo_trainer", [f"algorithm.adv_estimator={GRPO}"])
    rows = []
    for trusted, words in ((True, "taken on trust"), (False, "compared, as on GPUs")):
        config.algorithm.rollout_correction.bypass_mode = trusted
        rows.append([words, f"{median(step_seconds(config) for _ in range(3)):.2f} s"])
    publish("step-tensors", ["the sampler's log-probabilities", "CPU time, 408 samples"], rows)


if __name__ == "__main__":
    main()
