"""VeRL's own trainer, made to keep a run directory."""

import logging
from numbers import Real
from typing import Any

import transfer_queue
from verl.trainer.ppo.v1 import get_trainer_cls

from magnon_verl.core.protocol.errors import InfrastructureError, InputError
from magnon_verl.core.runs import RunWriter
from magnon_verl.core.scoring.router_client import RouterClient
from magnon_verl.core.trainer.rollout.context import RolloutContext
from magnon_verl.core.trainer.rollout.sample_buffer import reward_metrics
from magnon_verl.core.trainer.verl.agent_loop_manager import InProcessRollouts
from magnon_verl.core.trainer.verl.algorithms import algorithm_classes

log = logging.getLogger(__name__)

_POLL_S = 0.1
_Base: Any = object


class RunRecorder(_Base):
    """Goes in front of any of VeRL's trainer classes. It overrides no part of the algorithm."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.replay_buffer.poll_interval = _POLL_S
        self.context = RolloutContext.of(config)
        assert self.context.settings.run_dir
        self.run = RunWriter(self.context.settings.run_dir)
        self._saved_step = 0

    def _update_actor(self, batch: Any, metrics: dict[str, Any]) -> Any:
        actor = self.config.actor_rollout_ref.actor
        batch.extra_info.update(
            freeze_embeddings=self.context.settings.freeze_embeddings,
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
            self.context.buffer.check()
        entry = self.run.add_validation(self.global_steps, self.context.buffer.take_validation())
        return metrics | {"validation/pass_rate": entry.pass_rate}

    def _save_checkpoint(self) -> None:
        super()._save_checkpoint()
        self._saved_step = self.global_steps

    def _compute_metrics(
        self, batch: Any, metrics: dict[str, Any], *args: Any, **kwargs: Any
    ) -> None:
        super()._compute_metrics(batch, metrics, *args, **kwargs)
        step = self.global_steps
        groups = self.context.buffer.take_groups()
        metrics.update(reward_metrics(groups) | self.context.buffer.add_update(metrics))
        numbers = {name: float(value) for name, value in metrics.items() if isinstance(value, Real)}
        samples = (sample.model_copy(update={"step": step}) for group in groups for sample in group)
        self.run.add_step(step, numbers, samples)
        # Only now, so that the history is complete up to any checkpoint that can be resumed.
        if self._saved_step == step:
            self.run.add_checkpoint(step, self.context.settings.keep_checkpoints)
        self.context.buffer.check()

    def _refuse_changed_rewards(self) -> None:
        """A router can be redeployed under a run. Code loaded into this process cannot."""
        if not isinstance(self.context.backend, RouterClient):
            return
        recorded = self.run.info().rewards
        try:
            served = self.context.backend.versions(recorded)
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
    transfer_queue.init(config.transfer_queue)
    trainer, succeeded = None, False
    try:
        trainer = type(stock.__name__, (RunRecorder, *algorithm_classes(config), stock), {})(config)
        trainer.init()
        trainer.fit(
            InProcessRollouts(config, trainer.get_llm_client(), trainer.get_teacher_client())
        )
        succeeded = True
    finally:
        if tracking := getattr(trainer, "logger", None):
            tracking.finish(exit_code=0 if succeeded else 1)
        if trainer:
            trainer.context.close()
        transfer_queue.close()
