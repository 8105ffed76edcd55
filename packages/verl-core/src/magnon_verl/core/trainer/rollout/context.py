"""What all agent loops in one process share: the scoring back end and the outbox."""

import asyncio
import atexit
from typing import Any, ClassVar

from magnon_verl.core.protocol.rows import Sample
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.connect import connect
from magnon_verl.core.trainer.rollout.episodes import EpisodePlayer
from magnon_verl.core.trainer.rollout.prompts import PromptEncoder
from magnon_verl.core.trainer.rollout.sample_buffer import Outbox
from magnon_verl.core.trainer.rollout.settings import GlueSettings


class RolloutContext:
    """VeRL builds an agent loop for each sample, so what lasts lives here."""

    _shared: ClassVar["RolloutContext | None"] = None

    def __init__(self, config: Any) -> None:
        self.settings = GlueSettings.of(config)
        self.backend = connect(
            self.settings.reward_router,
            workers=self.settings.reward_workers,
            settings=self.settings.reward_settings,
        )
        self.outbox = Outbox()
        self._encoder: PromptEncoder | None = None
        self._rollout_config = config.actor_rollout_ref.rollout
        self._player: EpisodePlayer | None = None
        atexit.register(self.close)

    @classmethod
    def of(cls, config: Any) -> "RolloutContext":
        """This process's instance."""
        if cls._shared is None:
            cls._shared = cls(config)
        return cls._shared

    async def score(self, sample: Sample) -> Verdict:
        """One sample's verdict."""
        return await asyncio.wrap_future(self.backend.submit(sample))

    def encoder(self, tokenizer: Any, template_options: Any) -> PromptEncoder:
        """The policy's encoder. It is kept, because it reads the chat template only once."""
        if self._encoder is None:
            self._encoder = PromptEncoder(tokenizer, template_options)
        return self._encoder

    def player(self, encoder: PromptEncoder) -> EpisodePlayer:
        """What plays the multi-turn rows."""
        if self._player is None:
            self._player = EpisodePlayer(
                encoder.template(),
                self.settings.episodes,
                self.settings.reward_settings,
                workers=self.settings.reward_workers,
                max_tokens=self._rollout_config.response_length,
                max_prompt_tokens=self._rollout_config.prompt_length,
            )
        return self._player

    def close(self) -> None:
        """End the workers. The next `of` starts afresh."""
        if RolloutContext._shared is self:
            RolloutContext._shared = None
            self.backend.close()
            if self._player:
                self._player.close()
