"""The three channels. The composer and the engine both compute them here."""

from collections.abc import Sequence

import torch
from torch import Tensor

from magnon_verl.core.trainer.losses.batch import Hinted, Pair
from magnon_verl.core.trainer.losses.formulas import dpo_loss, generalized_jsd
from magnon_verl.core.trainer.losses.forward import Forward, token_log_probs, token_logits
from magnon_verl.core.trainer.rollout.prompts import Example


def lm_ce(forward: Forward, examples: Sequence[Example]) -> Tensor:
    """The cross-entropy of each response token that counts."""
    return -torch.cat(token_log_probs(forward, examples))


def sdpo_jsd(forward: Forward, hinted: Sequence[Hinted], beta: float, top_k: int | None) -> Tensor:
    """At each response token that counts, how far the model is from itself given the hint."""
    with torch.no_grad():
        teacher = token_logits(forward, [item.for_teacher for item in hinted])
    student = token_logits(forward, [item.answer for item in hinted])
    return generalized_jsd(student, teacher, beta, top_k)


def trace_replay_dpo(forward: Forward, pairs: Sequence[Pair], beta: float) -> tuple[Tensor, Tensor]:
    """Each pair's DPO loss, and its margin."""
    answers = [answer for pair in pairs for answer in (pair.chosen, pair.rejected)]
    policy = torch.stack([part.sum() for part in token_log_probs(forward, answers)]).view(-1, 2)
    reference = policy.new_tensor([pair.reference for pair in pairs])
    return dpo_loss(policy[:, 0], policy[:, 1], reference[:, 0], reference[:, 1], beta)
