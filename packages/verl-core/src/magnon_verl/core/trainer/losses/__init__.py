"""The losses, as functions of a model and token ids. They need torch, and nothing of VeRL."""

from magnon_verl.core.trainer.losses.batch import Batch, Hinted, Pair, Rollout
from magnon_verl.core.trainer.losses.compose import (
    ComposedLoss,
    ComposedPolicyLoss,
    compose_advantage_with_loss,
    compose_loss,
)
from magnon_verl.core.trainer.losses.formulas import dpo_loss, generalized_jsd
from magnon_verl.core.trainer.losses.forward import sequence_log_probs
from magnon_verl.core.trainer.rollout.prompts import Example

__all__ = [
    "Batch",
    "ComposedLoss",
    "ComposedPolicyLoss",
    "Example",
    "Hinted",
    "Pair",
    "Rollout",
    "compose_advantage_with_loss",
    "compose_loss",
    "dpo_loss",
    "generalized_jsd",
    "sequence_log_probs",
]
