"""Starts the agent loops, and brings the records of their samples back to the trainer.

The loops run in worker processes that are spread over Ray's nodes, or on a thread of the trainer's
own process. A worker scores the answers and plays the episodes that it samples. All answers to one
prompt go to one worker, which therefore prepares the task once.
"""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import ray
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from verl.trainer.ppo.v1 import AgentLoopWorkerTQ

from magnon_verl.core.machinery.pool import usable_cores
from magnon_verl.core.protocol.errors import InfrastructureError
from magnon_verl.core.trainer.rollout.agent_loop import Dropped
from magnon_verl.core.trainer.rollout.context import RolloutContext
from magnon_verl.core.trainer.rollout.placement import Place, place_workers
from magnon_verl.core.trainer.rollout.sample_buffer import Delivery, SampleBuffer
from magnon_verl.core.trainer.rollout.settings import GlueSettings

_StockWorker: Any = AgentLoopWorkerTQ.__ray_actor_class__
_CLOSING_S = 30

Result = TypeVar("Result")


class AgentLoopWorker(_StockWorker):
    """VeRL's worker, which also keeps its samples' records until the trainer collects them."""

    def __init__(self, config: Any, *clients: Any, place: Place | None = None) -> None:
        if place:
            on_this_node = GlueSettings.of(config).reward_workers or usable_cores()
            config.magnon.reward_workers = place.share_of(on_this_node)
        super().__init__(config, *clients)
        self.context = RolloutContext.of(config)

    async def deliver(self) -> Delivery:
        """What has been recorded since the last call."""
        return self.context.outbox.take()

    async def close(self) -> None:
        """End the processes that score."""
        self.context.close()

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
            self.context.outbox.add_fault(fault)
            raise


class InProcessRollouts:
    """An agent loop manager whose one worker is a thread. It starts no process."""

    def __init__(self, config: Any, buffer: SampleBuffer, *clients: Any) -> None:
        self._buffer = buffer
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="agent-loops", daemon=True).start()
        self._worker = AgentLoopWorker(config, *clients)

    def generate_sequences(self, prompts: Any) -> None:
        """Start the loops for a batch of prompts. They put their results in VeRL's queue."""
        # VeRL replaces groups that came to nothing by calling this again.
        self.collect()
        self._buffer.check()
        self._wait(self._worker.generate_sequences(prompts))

    def collect(self) -> None:
        """Move the latest records into the sample buffer."""
        self._buffer.receive(self._wait(self._worker.deliver()))

    def close(self) -> None:
        """End the processes that score."""
        self._worker.context.close()

    def _wait(self, work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


class DistributedRollouts:
    """An agent loop manager whose workers are Ray actors, on every node that has CPUs."""

    def __init__(self, config: Any, buffer: SampleBuffer, *clients: Any) -> None:
        self._buffer = buffer
        self._next = 0
        nodes = [n["NodeID"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]
        samples = config.data.train_batch_size * config.actor_rollout_ref.rollout.n
        tokens = samples * (config.data.max_prompt_length + config.data.max_response_length)
        places = place_workers(nodes, tokens, GlueSettings.of(config).agent_workers)
        actor = ray.remote(AgentLoopWorker)
        self._workers = [
            actor.options(
                num_cpus=0,
                scheduling_strategy=NodeAffinitySchedulingStrategy(place.node, soft=False),
            ).remote(config, *clients, place=place)
            for place in places
        ]
        used = len({place.node for place in places})
        print(f"Agent loops run in {len(places)} processes on {used} of {len(nodes)} nodes.")

    def generate_sequences(self, prompts: Any) -> None:
        """Start the loops for a batch of prompts. They put their results in VeRL's queue."""
        # VeRL replaces groups that came to nothing by calling this again.
        self.collect()
        self._buffer.check()
        calls = []
        for chunk in prompts.chunk(min(len(prompts), len(self._workers))):
            calls.append(self._workers[self._next].generate_sequences.remote(chunk))
            self._next = (self._next + 1) % len(self._workers)
        _results(calls)

    def collect(self) -> None:
        """Move the latest records into the sample buffer. Raises if a worker has died."""
        for delivery in _results([worker.deliver.remote() for worker in self._workers]):
            self._buffer.receive(delivery)

    def close(self) -> None:
        """End the workers, and the processes that score for them."""
        with suppress(RayError):
            ray.get([worker.close.remote() for worker in self._workers], timeout=_CLOSING_S)
        for worker in self._workers:
            ray.kill(worker)


def start_agent_loops(
    config: Any, buffer: SampleBuffer, *clients: Any
) -> InProcessRollouts | DistributedRollouts:
    """The manager that `magnon.agent_workers` asks for. `clients` reach the rollout servers."""
    in_process = GlueSettings.of(config).agent_workers == 0
    return (InProcessRollouts if in_process else DistributedRollouts)(config, buffer, *clients)


def _results(calls: list[Any]) -> list[Any]:
    try:
        return list(ray.get(calls))
    except RayActorError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise InfrastructureError(
            f"Training stopped because an agent loop worker died: {cause} The same command "
            "resumes from the last checkpoint."
        ) from error
