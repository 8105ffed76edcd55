"""Adds auxiliary losses to an update of VeRL's engine, on any device and any number of ranks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor
from verl.utils import tensordict_utils
from verl.utils.device import get_device_id, get_device_name
from verl.utils.metric import Metric

from magnon_verl.core.trainer.losses import Example, Hinted, Pair, channels
from magnon_verl.core.trainer.losses.auxiliary_batch import AUXILIARY_BATCH, AuxiliaryBatch
from magnon_verl.core.trainer.losses.batch import length
from magnon_verl.core.trainer.losses.forward import padded_forward
from magnon_verl.core.trainer.verl.lora import MergingCheckpoints, refuse_unmergeable

Item = TypeVar("Item", Example, Hinted, Pair)

_Base: Any = object


class AuxiliaryLosses(_Base):
    """Mixin that makes VeRL's FSDP engine add the channels' gradients to the policy loss's."""

    def initialize(self) -> None:
        super().initialize()
        if self._is_lora:
            self.checkpoint_manager = MergingCheckpoints.of(self)

    def _build_lora_module(self, module: Any) -> Any:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.engine_config.seed)
            adapted = super()._build_lora_module(module)
        refuse_unmergeable(adapted)
        return adapted

    def example_logits(self, examples: Sequence[Example]) -> tuple[Tensor, list[Tensor]]:
        """The `Forward` of the channels."""
        dtype = self._autocast_dtype
        with nullcontext() if dtype == torch.float32 else torch.autocast(get_device_name(), dtype):
            return padded_forward(self.module, examples, get_device_id())

    def forward_backward_batch(
        self, data: Any, loss_function: Callable[..., Any], forward_only: bool = False
    ) -> Any:
        packed = tensordict_utils.get_non_tensor_data(data=data, key=AUXILIARY_BATCH, default=None)
        if packed is None or forward_only:
            return super().forward_backward_batch(data, loss_function, forward_only)
        auxiliary = AuxiliaryBatch.unpack(packed)
        auxiliary.batch.check(auxiliary.sft_weight, auxiliary.alpha_sdpo, auxiliary.beta_replay)
        output: dict[str, Any] = {"model_output": {}, "loss": [], "metrics": {}}
        if auxiliary.with_policy_loss:
            output = super().forward_backward_batch(data, loss_function, forward_only)
        budget = data["max_token_len_per_gpu"]
        for name, weight, figures in self._channels(auxiliary, budget):
            output["loss"].append(weight * figures[name])
            output["metrics"] |= {key: Metric("sum", value) for key, value in figures.items()}
        return output

    def _channels(
        self, auxiliary: AuxiliaryBatch, budget: int
    ) -> Iterator[tuple[str, float, dict[str, float]]]:
        batch, forward = auxiliary.batch, self.example_logits

        def likelihood(part: Sequence[Example]) -> dict[str, Tensor]:
            return {"lm_ce": channels.lm_ce(forward, part)}

        def distillation(part: Sequence[Hinted]) -> dict[str, Tensor]:
            return {
                "sdpo_jsd": channels.sdpo_jsd(forward, part, auxiliary.jsd_beta, auxiliary.top_k)
            }

        def replay(part: Sequence[Pair]) -> dict[str, Tensor]:
            loss, margin = channels.trace_replay_dpo(forward, part, auxiliary.dpo_beta)
            return {"trace_replay_dpo": loss, "dpo_margin": margin, "dpo_accuracy": margin > 0}

        work: list[tuple[str, float, Sequence[Any], Callable[[Any], dict[str, Tensor]]]] = [
            ("lm_ce", auxiliary.sft_weight, batch.examples, likelihood),
            ("sdpo_jsd", auxiliary.alpha_sdpo, batch.hinted, distillation),
            ("trace_replay_dpo", auxiliary.beta_replay, batch.pairs, replay),
        ]
        for name, weight, items, compute in work:
            if weight:
                yield name, weight, self._learn(name, weight, items, compute, budget)

    def _learn(
        self,
        name: str,
        weight: float,
        items: Sequence[Item],
        compute: Callable[[Sequence[Item]], dict[str, Tensor]],
        budget: int,
    ) -> dict[str, float]:
        """Back-propagate this rank's share. Gradients and figures are later averaged over ranks."""
        ranks = self.get_data_parallel_size()
        scale = ranks / sum(map(_terms, items))
        figures: dict[str, float] = defaultdict(float)
        for part in micro_batches(items, budget, ranks)[self.get_data_parallel_rank()]:
            # FSDP needs as many passes on each rank, so one with nothing left makes an idle one.
            values, share = compute(part or [min(items, key=_tokens)]), scale if part else 0.0
            loss = values[name].sum() * (weight * share)
            (self.scaler.scale(loss) if self.scaler else loss).backward()
            for key, value in values.items():
                figures[key] += value.sum().item() * share
        return figures


def micro_batches(items: Sequence[Item], budget: int, ranks: int) -> list[list[list[Item]]]:
    """For each rank equally many lists, some perhaps empty, that fit the budget when padded."""
    longest_first = sorted(items, key=_tokens, reverse=True)
    shares: list[list[list[Item]]] = [[] for _ in range(ranks)]
    for rank, parts in enumerate(shares):
        for item in longest_first[rank::ranks]:
            if not parts or (len(parts[-1]) + 1) * _tokens(parts[-1][0]) > budget:
                parts.append([])
            parts[-1].append(item)
    rounds = max(map(len, shares))
    return [parts + [[] for _ in range(rounds - len(parts))] for parts in shares]


def _tokens(item: Example | Hinted | Pair) -> int:
    if isinstance(item, Pair):
        return 2 * max(length(item.chosen), length(item.rejected))
    if isinstance(item, Hinted):
        return max(length(item.answer), length(item.for_teacher))
    return length(item)


def _terms(item: Example | Hinted | Pair) -> int:
    """What it counts for in its channel's mean."""
    if isinstance(item, Pair):
        return 1
    return sum((item.answer if isinstance(item, Hinted) else item).response_mask)
