"""Our own section of VeRL's configuration, `magnon`. Every key of it has a default."""

from pathlib import Path
from typing import Any, Literal, Self

from omegaconf import OmegaConf
from pydantic import Field, JsonValue

from magnon_verl.core.machinery.options import parse_options
from magnon_verl.core.protocol.reward import Settings
from magnon_verl.core.recipes.schema import EpisodeOptions

CPU_ROLLOUT, SHARDED_ROLLOUT = "transformers", "transformers_server"
"""VeRL's `rollout.name` on a CPU, for one training process and for several."""
SHARDED_ENGINES = "sharded"
"""The `VERL_ENGINE_VENDOR` that chooses the GPUs' engines on a CPU."""


class GlueSettings(Settings):
    """What the agent loop and the trainer need to know beyond VeRL's settings."""

    truncated: Literal["fail", "mask", "penalty"] = "fail"
    length_penalty: float = 0.5
    reward_router: str | None = None
    reward_workers: int | None = None
    reward_settings: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)
    """By the name of a reward or an environment."""
    agent_workers: int | None = 0
    """Processes for the agent loops: 0 for the trainer's own, None for as many as a step needs."""
    episodes: EpisodeOptions = EpisodeOptions()
    run_dir: Path | None = None
    keep_checkpoints: int = 2
    freeze_embeddings: bool = False

    @classmethod
    def of(cls, config: Any) -> Self:
        """The section, from VeRL's whole configuration."""
        section = config.get("magnon")
        given = OmegaConf.to_container(section, resolve=True) if section else {}
        return parse_options(cls, given, "the section `magnon`")
