"""What a finished run shows about the sampler, the trainer and their checkpoints."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.runs.export import export_model
from magnon_verl.core.runs.records import HELD_OUT
from magnon_verl.core.trainer.rollout.prompts import PromptEncoder

Steps = Sequence[Mapping[str, float]]
"""Each step's metrics, in order."""

_MISMATCH = "training/rollout_probs_diff_mean"
_STALENESS = "training/off_policy/trajectory_staleness_worst/max"
_PASS_RATE = "reward/pass_rate"
# Rounding to 16 bits moves a probability by a tenth of this, and one update by several times it.
_MOST_MISMATCH = 0.005
_LEAST_GAIN = 0.3
# In log-probability. Rounding can swap two tokens that are about equally likely.
_NEAR_TIE = 0.1


class Finding(NamedTuple):
    """One line of the report."""

    ok: bool
    name: str
    remark: str


def log_probs_match(steps: Steps) -> Finding:
    """Before any update, both sides have the same weights and must agree."""
    gap = steps[0][_MISMATCH]
    remark = f"sampler and trainer differ by {gap:.5f} in probability (limit {_MOST_MISMATCH})"
    return Finding(gap <= _MOST_MISMATCH, "log-probs", remark)


def weights_arrive(steps: Steps) -> Finding:
    """After an update, they agree again only if the sampler has the new weights."""
    gaps = [step[_MISMATCH] for step in steps[1:] if not step[_STALENESS]]
    if not gaps:
        # A rollout pool runs ahead, so only what it samples can show that its weights change.
        ok = _gain(steps) >= _LEAST_GAIN
        return Finding(ok, "weight sync", f"the pool's answers {'do' if ok else 'do not'} improve")
    remark = f"they differ by {max(gaps):.5f} at most, after each of {len(gaps)} updates"
    return Finding(all(gap <= _MOST_MISMATCH for gap in gaps), "weight sync", remark)


def reward_is_learned(steps: Steps) -> Finding:
    """The pass rate must rise clearly."""
    rates = " ".join(f"{step[_PASS_RATE]:.0%}" for step in steps)
    return Finding(_gain(steps) >= _LEAST_GAIN, "learning", f"pass rate by step: {rates}")


def run_resumes(steps: Steps, saved: int, resumed_from: int | None) -> Finding:
    """The step after the checkpoint must be nearer to the one before it than to the first."""
    if resumed_from != saved or len(steps) <= saved:
        return Finding(False, "resume", f"the run did not go on from step {saved}")
    first, before, after = (steps[at][_PASS_RATE] for at in (0, saved - 1, saved))
    remark = f"pass rate {before:.0%} at step {saved}, and {after:.0%} after a restart"
    return Finding(after >= (first + before) / 2, "resume", remark)


def model_exports(run: RunDirectory, folder: Path) -> Finding:
    """Under plain transformers, the export must choose the sampler's last greedy answers."""
    step = export_model(run, folder, step=run.checkpoints()[-1].step).step
    model, loading = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    if any(loading.values()):
        return Finding(False, "export", f"transformers does not load it whole: {loading}")
    encoder = PromptEncoder(AutoTokenizer.from_pretrained(folder))
    rows = {row.id: row for _, row in read_tasks(run.tasks_file(HELD_OUT))}
    answers = [sample for sample in run.validation_samples() if sample.step == step]
    same = 0
    for answer in answers:
        example = encoder.example(rows[answer.task_id], str(answer.response))
        tokens = example.response_ids[: answer.tokens]
        with torch.no_grad():
            inputs = torch.tensor([example.prompt_ids + tokens[:-1]])
            logits = model(inputs, logits_to_keep=len(tokens)).logits[0]
        shortfall = logits.max(dim=-1).values - logits[range(len(tokens)), tokens]
        same += bool(shortfall.max() <= _NEAR_TIE)
    remark = f"transformers gives {same} of the sampler's {len(answers)} greedy answers"
    return Finding(0 < same == len(answers), "export", remark)


def _gain(steps: Steps) -> float:
    return fmean(step[_PASS_RATE] for step in steps[-2:]) - steps[0][_PASS_RATE]
