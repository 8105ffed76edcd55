"""What the engine is to learn in one update, beside or instead of the policy loss."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from magnon_verl.core.trainer.losses import Batch

AUXILIARY_BATCH = "magnon_auxiliary"
"""Its key among a batch's options."""


@dataclass(frozen=True)
class AuxiliaryBatch:
    """Every rank gets all of it, and takes its own share."""

    batch: Batch
    with_policy_loss: bool = True
    sft_weight: float = 0.0
    alpha_sdpo: float = 0.0
    beta_replay: float = 0.0
    jsd_beta: float = 0.5
    top_k: int | None = None
    dpo_beta: float = 0.1

    @property
    def is_empty(self) -> bool:
        """Whether no channel has a weight."""
        return not (self.sft_weight or self.alpha_sdpo or self.beta_replay)

    def pack(self) -> str:
        """As one string, which VeRL copies and passes on without looking inside."""
        return _adapter().dump_json(self).decode()

    @staticmethod
    def unpack(text: str) -> "AuxiliaryBatch":
        """The reverse of `pack`."""
        auxiliary: AuxiliaryBatch = _adapter().validate_json(text)
        return auxiliary


@cache
def _adapter() -> TypeAdapter[Any]:
    return TypeAdapter(AuxiliaryBatch)
