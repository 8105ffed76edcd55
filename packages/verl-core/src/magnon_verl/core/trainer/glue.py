"""Registers our parts with VeRL. Name it as `actor_rollout_ref.model.external_lib`."""

import logging

from verl.utils.device import get_device_name

from magnon_verl.core.trainer.rollout import agent_loop
from magnon_verl.core.trainer.verl import advantages, critic, engine

__all__ = ["advantages", "agent_loop", "critic", "engine"]

# It warns once for every sample, about a token builder that our agent loop does not use.
logging.getLogger("verl.utils.tokenizer.continuous_token_wiring").setLevel(logging.ERROR)

if get_device_name() == "cpu":
    import magnon_verl.core.trainer.cpu.rollout
    import magnon_verl.core.trainer.cpu.sharded  # noqa: F401
