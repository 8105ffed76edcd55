"""Computes each channel and its gradient inside VeRL's engine, without Ray.

The engine that GPUs use runs here too: under FSDP2, in float32, on two ranks joined by gloo.
"""

import json
import multiprocessing
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from pydantic import TypeAdapter
from verl.trainer.config import CheckpointConfig
from verl.utils.metric import Metric
from verl.workers.config import ActorConfig, FSDPEngineConfig, FSDPOptimizerConfig, HFModelConfig
from verl.workers.utils.losses import ppo_loss
from verl.workers.utils.padding import response_from_nested

from magnon_verl.core.trainer.cpu.engine import CpuPolicyEngine
from magnon_verl.core.trainer.losses import Batch, Rollout
from magnon_verl.core.trainer.losses.auxiliary_batch import AUXILIARY_BATCH, AuxiliaryBatch
from magnon_verl.core.trainer.verl.engine import PolicyEngine
from magnon_verl.core.trainer.verl.warm_start import as_batch

ENGINES = {"cpu": (CpuPolicyEngine, 1), "fsdp": (PolicyEngine, 2)}


def build(kind, path, **model):
    engine = ENGINES[kind][0](
        model_config=HFModelConfig(
            path=str(path),
            override_config={"attn_implementation": "sdpa"},
            use_remove_padding=False,
            enable_gradient_checkpointing=kind == "fsdp",
            **model,
        ),
        engine_config=FSDPEngineConfig(
            strategy="fsdp2", mixed_precision={"param_dtype": "fp32"}, use_torch_compile=False
        ),
        optimizer_config=FSDPOptimizerConfig(lr=1e-2, total_training_steps=1),
        checkpoint_config=CheckpointConfig(save_contents=["hf_model"]),
    )
    engine.initialize()
    return engine


def verl_batch(examples, budget, **options):
    return as_batch(examples, use_remove_padding=False, max_token_len_per_gpu=budget, **options)


def with_reference(engine, batch):
    answers = [answer for pair in batch.pairs for answer in (pair.chosen, pair.rejected)]
    data = verl_batch(answers, 1000)
    with engine.eval_mode():
        output = engine.infer_batch(data)["model_output"]["log_probs"]
    sums = (part.sum().item() for part in response_from_nested(output, data["response_mask"]))
    return replace(
        batch, pairs=[replace(p, reference=(next(sums), next(sums))) for p in batch.pairs]
    )


def update_batch(inputs, lesson, budget):
    """This rank's rollouts, with the lesson attached as the trainer attaches it."""
    mine = slice(torch.distributed.get_rank(), None, torch.distributed.get_world_size())
    rollouts = TypeAdapter(list[Rollout]).validate_python(inputs["rollouts"])
    options = {AUXILIARY_BATCH: lesson.pack(), "global_batch_size": len(rollouts)}
    data = verl_batch([rollout.answer for rollout in rollouts[mine]], budget, **options)
    columns = {
        "old_log_probs": [rollout.old_log_probs for rollout in rollouts],
        "advantages": inputs["advantages"],
    }
    for name, rows in columns.items():
        data[name] = torch.nested.nested_tensor(rows[mine], layout=torch.jagged)
    return data


def measured(engine, data):
    actor = ActorConfig(strategy="fsdp2", rollout_n=1, use_dynamic_bsz=True)
    with engine.train_mode():
        output = engine.forward_backward_batch(data, partial(ppo_loss, config=actor))
        gradients = {
            name: getattr(weight.grad, "full_tensor", weight.grad.clone)()
            for name, weight in engine.module.named_parameters()
        }
    ranks = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(ranks, (sum(output["loss"]), output["metrics"]))
    figures = {
        name: float(Metric.aggregate_dp([metrics[name] for _, metrics in ranks]))
        for name in output["metrics"]
    }
    return {"loss": sum(loss for loss, _ in ranks) / len(ranks), "gradients": gradients, **figures}


def lora_checkpoint(kind, folder, inputs, batch):
    """Train adapters for a step, save them, and return the logits of the policy as it stands."""
    engine = build(kind, folder / "policy", lora_rank=2, lora_alpha=6)
    lesson = AuxiliaryBatch(batch, with_policy_loss=False, sft_weight=1.0)
    with engine.train_mode():
        engine.train_batch(update_batch(inputs, lesson, 1000), None)
    engine.save_checkpoint(str(folder / f"lora_{kind}"))
    with engine.eval_mode(), torch.no_grad():
        table, rows = engine.example_logits(batch.examples[:1])
    return table[rows[0]]


def work(kind, rank, folder):
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/{kind}.store", rank=rank, world_size=ENGINES[kind][1]
    )
    inputs = json.loads((folder / "inputs.json").read_text())
    batch = TypeAdapter(Batch).validate_python(inputs["batch"])
    batch = with_reference(build(kind, folder / "reference"), batch)
    engine = build(kind, folder / "policy")
    lessons = {
        name: AuxiliaryBatch(batch, with_policy_loss=False, **case)
        for name, case in inputs["cases"].items()
    }
    lessons["composed"] = AuxiliaryBatch(
        batch, with_policy_loss=False, sft_weight=1.0, **inputs["weights"]
    )
    lessons["with policy"] = AuxiliaryBatch(batch, sft_weight=0.3, **inputs["weights"])
    results = {
        (name, budget): measured(engine, update_batch(inputs, lesson, budget))
        for name, lesson in lessons.items()
        for budget in inputs["budgets"]
    }
    results["lora logits"] = lora_checkpoint(kind, folder, inputs, batch)
    if rank == 0:
        torch.save(results, folder / f"{kind}.pt")


def main(folder):
    fork = multiprocessing.get_context("fork")
    for kind, (_, size) in ENGINES.items():
        ranks = [fork.Process(target=work, args=(kind, rank, folder)) for rank in range(size)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        if any(process.exitcode for process in ranks):
            sys.exit(f"The {kind} engine failed.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
