"""VeRL's own trainer, made to keep a run directory."""

import logging
from collections.abc import Sequence
from numbers import Real
from typing import Any

import transfer_queue
from verl.trainer.ppo.v1 import get_trainer_cls

from magnon_verl.core.protocol.errors import InfrastructureError, InputError
from magnon_verl.core.runs import RunWriter, SampleRecord
from magnon_verl.core.scoring.router_client import RouterClient
from magnon_verl.core.trainer.rollout.sample_buffer import (
    SampleBuffer,
    policy_metrics,
    reward_metrics,
)
from magnon_verl.core.trainer.rollout.settings import GlueSettings
from magnon_verl.core.trainer.verl.agent_loop_manager import start_agent_loops
from magnon_verl.core.trainer.verl.algorithms import algorithm_classes
from magnon_verl.core.trainer.verl.sample_queue import start_queue
from magnon_verl.core.trainer.verl.steering import Steering

log = logging.getLogger(__name__)

_Base: Any = object


class RunRecorder(_Base):
    """Mixin that makes a VeRL trainer write our run directory: metrics, samples and checkpoints."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.settings = GlueSettings.of(config)
        assert self.settings.run_dir
        self.run = RunWriter(self.settings.run_dir)
        group_size, prompts = config.actor_rollout_ref.rollout.n, config.data.train_batch_size
        self.samples = SampleBuffer(group_size, prompts)
        self._saved_step = 0
        self._router = RouterClient(url) if (url := self.settings.reward_router) else None
        # A poll lists the whole queue, so a large step is polled less often.
        self.replay_buffer.poll_interval = min(max(group_size * prompts / 2048, 0.1), 2)
        self._wait_for_next_poll = self.replay_buffer._wait_for_next_poll
        self.replay_buffer._wait_for_next_poll = self._collect_and_wait

    def record_validation(self, samples: Sequence[SampleRecord]) -> dict[str, float]:
        """Record the answers to the held-out tasks, and give their metrics."""
        entry = self.run.add_validation(self.global_steps, samples)
        return {"validation/pass_rate": entry.pass_rate}

    def observe_step(self, step: int, groups: Sequence[Sequence[SampleRecord]]) -> dict[str, float]:
        """Called with a step's groups before they are recorded. It gives further metrics."""
        return {}

    def close(self) -> None:
        """End the agent loops, and the connection to the router."""
        if hasattr(self, "agent_loop_manager"):
            self.agent_loop_manager.close()
        if self._router:
            self._router.close()

    def _collect_and_wait(self, *args: Any) -> Any:
        """VeRL would wait for ever for the samples of a worker that has died."""
        self.agent_loop_manager.collect()
        return self._wait_for_next_poll(*args)

    def _update_actor(self, batch: Any, metrics: dict[str, Any]) -> Any:
        actor = self.config.actor_rollout_ref.actor
        batch.extra_info.update(
            freeze_embeddings=self.settings.freeze_embeddings,
            # With the policy loss alone, an answer without advantage has no gradient.
            skip_zero_advantage=not (
                actor.use_kl_loss or actor.entropy_coeff or actor.calculate_entropy
            ),
        )
        self._refuse_changed_rewards()
        return super()._update_actor(batch, metrics)

    def _validate(self) -> dict[str, float]:
        try:
            metrics: dict[str, float] = super()._validate()
        finally:
            self.agent_loop_manager.collect()
        self.samples.check()
        return metrics | self.record_validation(self.samples.take_validation())

    def _save_checkpoint(self) -> None:
        super()._save_checkpoint()
        self._saved_step = self.global_steps

    def _compute_metrics(
        self, batch: Any, metrics: dict[str, Any], *args: Any, **kwargs: Any
    ) -> None:
        super()._compute_metrics(batch, metrics, *args, **kwargs)
        step = self.global_steps
        self.agent_loop_manager.collect()
        groups = self.samples.take_groups()
        metrics.update(reward_metrics(groups) | self.samples.add_update(metrics))
        metrics.update(self.samples.take_entropy() | policy_metrics(metrics))
        metrics.update(self.observe_step(step, groups))
        numbers = {name: float(value) for name, value in metrics.items() if isinstance(value, Real)}
        samples = (sample.model_copy(update={"step": step}) for group in groups for sample in group)
        self.run.add_step(step, numbers, samples)
        # Only now, so that the history is complete up to any checkpoint that can be resumed.
        if self._saved_step == step:
            self.run.add_checkpoint(step, self.settings.keep_checkpoints)
        self.samples.check()

    def _refuse_changed_rewards(self) -> None:
        """A router can be redeployed under a run. Code loaded into this process cannot."""
        if self._router is None:
            return
        recorded = self.run.info().rewards
        try:
            served = self._router.versions(recorded)
        except InfrastructureError as error:
            log.warning("Cannot ask the router for its versions: %s", error)
            return
        if changed := [name for name in recorded if served[name] != recorded[name]]:
            raise InputError(
                f"Training stopped because the router's {changed[0]} changed in mid-run, from "
                f"{recorded[changed[0]]} to {served[changed[0]]}. Restore it, or resume with "
                "--accept-new-versions."
            )


def fit(config: Any) -> None:
    """Train with VeRL's trainer, on the Ray cluster that this process is connected to."""
    stock = get_trainer_cls(config.trainer.v1.trainer_mode)
    start_queue(config)
    trainer, succeeded = None, False
    try:
        bases = (Steering, RunRecorder, *algorithm_classes(config), stock)
        trainer = type(stock.__name__, bases, {})(config)
        trainer.init()
        clients = trainer.get_llm_client(), trainer.get_teacher_client()
        trainer.fit(start_agent_loops(config, trainer.samples, *clients))
        succeeded = True
    finally:
        if tracking := getattr(trainer, "logger", None):
            tracking.finish(exit_code=0 if succeeded else 1)
        if trainer:
            trainer.close()
        transfer_queue.close()
