"""Runs VeRL's agent loop worker inside the trainer's process.

The loops only wait for the rollout servers and the verifiers, so one process is enough. The run
then has one scoring back end, one cache and one sample buffer.
"""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any

from verl.trainer.ppo.v1 import AgentLoopWorkerTQ

from magnon_verl.core.trainer.rollout.agent_loop import Dropped
from magnon_verl.core.trainer.rollout.context import RolloutContext

_StockWorker: Any = AgentLoopWorkerTQ.__ray_actor_class__


class _Worker(_StockWorker):
    async def _run_agent_loop(
        self, sampling_params: dict[str, Any], trajectory: dict[str, Any], **fields: Any
    ) -> None:
        try:
            await super()._run_agent_loop(
                sampling_params, trajectory, validating=bool(trajectory["validate"]), **fields
            )
        except Dropped:
            raise
        except Exception as fault:
            # VeRL would log it and carry on with fewer samples, for ever.
            RolloutContext.of(self.config).buffer.add_fault(fault)
            raise


class InProcessRollouts:
    """An agent loop manager for VeRL's trainer."""

    def __init__(self, config: Any, llm_client: Any, teacher_client: Any = None) -> None:
        self._buffer = RolloutContext.of(config).buffer
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="agent-loops", daemon=True).start()
        self._worker = _Worker(config, llm_client, teacher_client)

    def generate_sequences(self, prompts: Any) -> None:
        """Start the loops for a batch of prompts. They put their results in VeRL's queue."""
        # VeRL replaces groups that came to nothing by calling this again.
        self._buffer.check()
        self._wait(self._worker.generate_sequences(prompts))

    def _wait(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()
