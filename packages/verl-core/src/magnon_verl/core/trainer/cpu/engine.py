"""The engines of a run of one process: float32, and nothing computed twice."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import torch
from verl.workers.engine import EngineRegistry

from magnon_verl.core.trainer.cpu.prefix_tree import response_logits
from magnon_verl.core.trainer.rollout.prompts import Example
from magnon_verl.core.trainer.verl.cpu_support import Unsharded
from magnon_verl.core.trainer.verl.critic import ValueEngine
from magnon_verl.core.trainer.verl.engine import PolicyEngine, option


@EngineRegistry.register("value_model", "fsdp2", device="cpu")
class CpuValueEngine(Unsharded, ValueEngine):
    """PPO's critic, in one process."""


@EngineRegistry.register("language_model", "fsdp2", device="cpu")
class CpuPolicyEngine(Unsharded, PolicyEngine):
    """The rollout generates with this engine's own module, so no weights are ever copied."""

    trained: ClassVar["CpuPolicyEngine | None"] = None
    """The engine in this process that is not a reference model."""

    def initialize(self) -> None:
        super().initialize()
        if not self.engine_config.forward_only:
            CpuPolicyEngine.trained = self

    def get_per_tensor_param(self, **_: Any) -> tuple[Iterator[Any], None]:
        return iter(()), None

    def example_logits(
        self, examples: Sequence[Example]
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        sequences = [example.prompt_ids + example.response_ids for example in examples]
        return response_logits(self.module, sequences, [len(e.prompt_ids) for e in examples])

    def forward_step(
        self, micro_batch: Any, loss_function: Callable[..., Any] | None, forward_only: bool
    ) -> tuple[torch.Tensor, dict[str, Any]]:
        outputs = self._outputs(micro_batch)
        loss, metrics = torch.tensor(1.0), {}
        if loss_function is not None:
            loss, metrics = loss_function(
                model_output=outputs, data=micro_batch, dp_group=self.get_data_parallel_group()
            )
        detached = {name: values.detach() for name, values in outputs.items()}
        return loss, {"model_output": detached, "loss": loss.item(), "metrics": metrics}

    def _outputs(self, batch: Any) -> dict[str, torch.Tensor]:
        """VeRL's layout has a value for every token, of which only the response's are read."""
        sequences = [tokens.tolist() for tokens in batch["input_ids"].unbind()]
        responses = batch["responses"].unbind()
        starts = [len(whole) - len(part) for whole, part in zip(sequences, responses, strict=True)]
        needed = [bool(mask.any()) for mask in batch["response_mask"].unbind()]
        log_probs = [torch.zeros(len(response)) for response in responses]
        entropies = list(log_probs)
        if option(batch, "skip_zero_advantage"):
            needed = [bool(advantages.any()) for advantages in batch["advantages"].unbind()]
            log_probs = [old.clone().requires_grad_() for old in batch["old_log_probs"].unbind()]
        elif torch.is_grad_enabled():
            log_probs = [zeros.clone().requires_grad_() for zeros in log_probs]
        if chosen := [index for index, wanted in enumerate(needed) if wanted]:
            logits, rows = response_logits(
                self.module, [sequences[i] for i in chosen], [starts[i] for i in chosen]
            )
            table = torch.log_softmax(logits / option(batch, "temperature"), dim=-1)
            picked = table[torch.cat(rows), torch.cat([responses[i] for i in chosen])]
            for index, values in zip(chosen, picked.split(list(map(len, rows))), strict=True):
                log_probs[index] = values
            if option(batch, "calculate_entropy"):
                entropy = -(table.exp() * table).sum(dim=-1)
                for index, places in zip(chosen, rows, strict=True):
                    entropies[index] = entropy[places]

        def spread(values: list[torch.Tensor]) -> torch.Tensor:
            padded = [
                torch.nn.functional.pad(part, (start - 1, 1))
                for part, start in zip(values, starts, strict=True)
            ]
            return torch.nested.nested_tensor_from_jagged(
                torch.cat(padded), batch["input_ids"].offsets()
            )

        outputs = {"log_probs": spread(log_probs)}
        if option(batch, "calculate_entropy"):
            outputs["entropy"] = spread(entropies)
        return outputs
