"""Mixins that give VeRL's trainer a critic, bounded filtering, extra losses or offline steps."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import ray
import transfer_queue
from verl.trainer.ppo.utils import Role, need_reference_policy
from verl.utils.debug import marked_timer
from verl.workers.utils.padding import response_from_nested

from magnon_verl.core.data.preferences import read_preferences
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.recipes.algorithms import channel_weights, is_offline
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.trainer.losses import Example
from magnon_verl.core.trainer.losses.auxiliary_batch import AUXILIARY_BATCH
from magnon_verl.core.trainer.losses.forward import counted
from magnon_verl.core.trainer.losses.planner import Judged, Planner
from magnon_verl.core.trainer.rollout.dataset import task_row
from magnon_verl.core.trainer.rollout.prompts import PromptEncoder
from magnon_verl.core.trainer.rollout.training_data import pairs_file
from magnon_verl.core.trainer.verl.warm_start import as_batch
from magnon_verl.core.trainer.verl.workers import EngineWorker

_Base: Any = object
_STATE_FILE = "channels.json"


def algorithm_classes(config: Any) -> list[type]:
    """What the run's recipe needs between `RunRecorder` and VeRL's trainer. Nothing, for GRPO."""
    recipe = _recipe(config)
    wanted = {
        Offline: is_offline(recipe),
        WithAuxiliaryLosses: any(channel_weights(recipe)),
        BoundedFiltering: recipe.grpo.filter_groups,
        WithCritic: recipe.algorithm == "ppo",
    }
    return [found for found, needed in wanted.items() if needed]


class WithCritic(_Base):
    """Builds the critic on our value engines."""

    def _init_resource_pool_mgr(self) -> None:
        super()._init_resource_pool_mgr()
        self.role_worker_mapping[Role.Critic] = ray.remote(EngineWorker)


class BoundedFiltering(_Base):
    """VeRL would sample for ever if no group had both a pass and a fail."""

    def step(self, metrics: dict[str, Any], timing_raw: dict[str, float]) -> Any:
        rounds = _recipe(self.config).grpo.max_sampling_rounds
        self._spare_prompts = (rounds - 1) * self.config.data.train_batch_size
        self.replay_buffer.filter_groups_metric = self.config.algorithm.filter_groups.metric
        batch = super().step(metrics, timing_raw)
        metrics["training/filter_groups/gave_up"] = float(self._spare_prompts < 0)
        return batch

    def _add_prompts_to_generate(self, num_prompts: int) -> Any:
        self._spare_prompts = getattr(self, "_spare_prompts", 0) - num_prompts
        if self._spare_prompts < 0:
            self.replay_buffer.filter_groups_metric = None
        return super()._add_prompts_to_generate(num_prompts)


class WithAuxiliaryLosses(_Base):
    """Sends an auxiliary batch along with each update of the policy."""

    def _init_dataloader(self) -> None:
        super()._init_dataloader()
        self.recipe = _recipe(self.config)
        run = RunDirectory(self.config.magnon.run_dir)
        every = range(len(self.train_dataset) if self.recipe.algorithm == "sft" else 0)
        self.planner = Planner(
            self.recipe,
            PromptEncoder(self.tokenizer, self.config.data.apply_chat_template_kwargs),
            [task_row(self.train_dataset[index]) for index in every],
            read_preferences(pairs_file(run)) if self.recipe.dpo.pairs else (),
            self._reference_log_probs,
        )

    def _init_resource_pool_mgr(self) -> None:
        # VeRL builds a reference model only for a KL term, and then runs it on every answer.
        actor = self.config.actor_rollout_ref.actor
        given = actor.use_kl_loss
        actor.use_kl_loss = given or bool(channel_weights(self.recipe)[2])
        self.use_reference_policy = need_reference_policy(self.config)
        super()._init_resource_pool_mgr()
        actor.use_kl_loss = given

    def _setup(self) -> None:
        super()._setup()
        self.use_reference_policy = need_reference_policy(self.config)
        if self.global_steps:
            self.planner.load(self._state_file())

    def _save_checkpoint(self) -> None:
        super()._save_checkpoint()
        self.planner.save(self._state_file())

    def _update_actor(self, batch: Any, metrics: dict[str, Any]) -> Any:
        answers = [] if is_offline(self.recipe) else self._judged(batch)
        auxiliary, counts = self.planner.plan(self.global_steps, answers)
        metrics.update(counts)
        if not auxiliary.is_empty:
            batch.extra_info[AUXILIARY_BATCH] = auxiliary.pack()
        elif not auxiliary.with_policy_loss:
            return batch
        return super()._update_actor(batch, metrics)

    def _judged(self, batch: Any) -> list[Judged]:
        names = ["uid", "index", "prompts", "responses", "response_mask", "rm_scores"]
        names += ["status", "feedback", "searched"]
        data = transfer_queue.kv_batch_get(
            keys=batch.keys, partition_id=batch.partition_id, select_fields=names
        )
        columns = [[_plain(value) for value in _each(data[name])] for name in names]
        return [
            Judged(
                group=group,
                row=task_row(self.train_dataset[index]),
                answer=Example(prompt, response, mask),
                passed=status == "pass",
                reward=sum(rewards),
                feedback=feedback,
                searched=Example(**json.loads(searched)) if searched else None,
            )
            for group, index, prompt, response, mask, rewards, status, feedback, searched in zip(
                *columns, strict=True
            )
            if any(mask)  # VeRL's filler has no token that counts
        ]

    def _reference_log_probs(self, examples: Sequence[Example]) -> list[float]:
        workers = self.ref_policy_wg
        filler = [examples[0]] * (-len(examples) % workers.world_size)
        batch = as_batch(
            [*examples, *filler], compute_loss=False, no_lora_adapter=self.ref_in_actor
        )
        compute = workers.compute_log_prob if self.ref_in_actor else workers.compute_ref_log_prob
        log_probs = response_from_nested(compute(batch)["log_probs"], batch["response_mask"])
        return [
            counted(values, example).float().sum().item()
            for values, example in zip(log_probs.unbind(), examples, strict=False)
        ]

    def _state_file(self) -> Path:
        folder = Path(self.config.trainer.default_local_dir)
        return folder / f"global_step_{self.global_steps}" / _STATE_FILE


class Offline(_Base):
    """Steps that sample nothing. The rollout servers are awake only to validate."""

    def step(self, metrics: dict[str, Any], timing_raw: dict[str, float]) -> Any:
        # An update takes a full batch from the queue, though the engine reads only our option.
        size = self.config.data.train_batch_size * self.config.actor_rollout_ref.rollout.n
        batch = transfer_queue.kv_batch_put(
            keys=[uuid4().hex for _ in range(size)],
            partition_id="train",
            fields=as_batch([Example([0], [0], [0])] * size).select("input_ids"),
            tags=[{} for _ in range(size)],
        )
        with marked_timer("update_actor", timing_raw):
            return self._update_actor(batch, metrics)

    def on_init_end(self) -> None:
        pass

    def on_step_end(self) -> None:
        pass

    def on_validate_begin(self) -> None:
        self.checkpoint_manager.update_weights(self.global_steps)

    def on_validate_end(self) -> None:
        self.checkpoint_manager.sleep_replicas()

    def _compute_metrics(
        self, batch: Any, metrics: dict[str, Any], timing_raw: dict[str, float], **_: Any
    ) -> None:
        metrics.pop("perf/mfu/actor", None)  # VeRL has counted the tokens of the empty batch
        metrics.update({f"timing_s/{name}": seconds for name, seconds in timing_raw.items()})


def _recipe(config: Any) -> Recipe:
    return Recipe.model_validate(RunDirectory(config.magnon.run_dir).info().recipe)


def _each(column: Any) -> Any:
    return column.unbind(0) if hasattr(column, "is_nested") else column


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
