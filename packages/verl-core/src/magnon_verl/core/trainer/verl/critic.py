"""PPO's value model, for machines without flash attention."""

from typing import Any

import torch
from transformers import AutoModelForTokenClassification
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithValueHead


@EngineRegistry.register("value_model", "fsdp2", device="cuda", vendor="nvidia")
class ValueEngine(FSDPEngineWithValueHead):
    """VeRL's own loads the model with flash attention, whatever the configuration says."""

    def _build_module(self) -> Any:
        config = self.model_config.hf_config
        if config._attn_implementation == "flash_attention_2":
            return super()._build_module()
        config.num_labels, config.classifier_dropout = 1, 0.0
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.engine_config.seed)
            module = AutoModelForTokenClassification.from_pretrained(
                self.model_config.local_path,
                config=config,
                dtype=torch.float32,
                trust_remote_code=self.model_config.trust_remote_code,
            )
        if self.model_config.enable_gradient_checkpointing:
            module.gradient_checkpointing_enable({"use_reentrant": False})
        return module
