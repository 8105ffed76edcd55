"""Mixin that lets a VeRL trainer steer itself: validation sets, a curriculum, a stricter judge."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from torch.utils.data import DataLoader
from verl.utils.dataset.rl_dataset import collate_fn

from magnon_verl.core.evaluation.recheck import BackgroundRechecks, Rechecker, some_passes
from magnon_verl.core.evaluation.validation import validation_figures
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.recipes.algorithms import is_offline
from magnon_verl.core.runs import SampleRecord
from magnon_verl.core.runs.best import has_stalled, since_improvement
from magnon_verl.core.runs.records import DURING_TRAINING, HELD_OUT
from magnon_verl.core.trainer.rollout.curriculum import Curriculum
from magnon_verl.core.trainer.rollout.dataset import TaskDataset, task_row

_Base: Any = object


class Steering(_Base):
    """Carries out the recipe's `validation`, `curriculum` and `recheck`, before `RunRecorder`."""

    total_training_steps: int
    val_dataloader: Any

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self._steering = Recipe.model_validate(self.run.info().recipe)
        self._curriculum: Curriculum | None = None
        self._rechecks: BackgroundRechecks | None = None
        self._set_name = HELD_OUT

    def fit(self, *args: Any, **kwargs: Any) -> None:
        recipe = self._steering
        if recipe.curriculum.enabled:
            rows = _rows(self.train_dataset)
            self._curriculum = Curriculum(rows, recipe.curriculum, recipe.training.seed)
            self._curriculum.replay(self.run.samples())
            self.train_dataloader_it = self._drawn_batches(self._curriculum)
        if recipe.recheck.per_step:
            rows = _rows(self.train_dataset)
            judge = Rechecker(rows, recipe.scoring_settings, recipe.recheck, recipe.training.seed)
            store = partial(self.run.add_rechecks, DURING_TRAINING)
            self._rechecks = BackgroundRechecks(judge, recipe.reward_router, store)
        super().fit(*args, **kwargs)
        if self._rechecks:
            self._rechecks.finish()

    def observe_step(self, step: int, groups: Sequence[Sequence[SampleRecord]]) -> dict[str, float]:
        """Called with a step's groups before they are recorded. It gives further metrics."""
        if self._rechecks:
            samples = (sample for group in groups for sample in group)
            seed = (self._steering.training.seed, step)
            self._rechecks.add(some_passes(samples, self._steering.recheck.per_step, seed))
        if not self._curriculum:
            return {}
        self._curriculum.observe(step, groups)
        return self._curriculum.metrics()

    def record_validation(self, samples: Sequence[SampleRecord]) -> dict[str, float]:
        """Record the answers to the set that is being validated, and give its metrics."""
        tags = {row.id: row.tags for row in _rows(self.val_dataloader.dataset)}
        entry = validation_figures(self.global_steps, samples, tags)
        self.run.add_validation(self.global_steps, samples, self._set_name, entry)
        prefix = "validation" if self._set_name == HELD_OUT else f"validation/{self._set_name}"
        at_k = {f"{prefix}/pass@{k}": value for k, value in entry.pass_at_k.items()}
        return {f"{prefix}/pass_rate": entry.pass_rate, **at_k}

    def on_validate_end(self) -> None:
        super().on_validate_end()
        options = self._steering.validation
        history = self.run.summary().history(options.select_by)
        if not self.global_steps:
            return
        stalled = has_stalled(history, options.patience, options.min_improvement)
        if stalled or (options.keep_best and not since_improvement(history)):
            self._save_after_validation()
        if stalled and self.global_steps < self.total_training_steps:
            self.total_training_steps = self.global_steps  # VeRL's loop ends after this step
            margin = options.min_improvement
            by_enough = f" by more than {100 * margin:g} points" if margin else ""
            self.run.stop_early(
                f"The pass rate on {options.select_by} has not improved{by_enough} in "
                f"{options.patience} validations."
            )

    def _validate(self) -> dict[str, float]:
        metrics: dict[str, float] = super()._validate()
        held_out = self.val_dataloader
        for name in self._steering.validation.sets:
            tasks = TaskDataset(str(self.run.tasks_file(name)))
            size = self.config.data.val_batch_size or len(tasks)
            self.val_dataloader = DataLoader(tasks, batch_size=size, collate_fn=collate_fn)
            self._set_name = name
            # VeRL names its own figures by reward, so one set's would replace another's.
            found = super()._validate()
            metrics |= {key: found[key] for key in found if key.startswith("validation/")}
        self.val_dataloader, self._set_name = held_out, HELD_OUT
        return metrics

    def _drawn_batches(self, curriculum: Curriculum) -> Iterator[dict[str, Any]]:
        size = self.train_dataloader.batch_size
        while True:
            yield collate_fn([self.train_dataset[curriculum.draw()] for _ in range(size)])

    def _save_after_validation(self) -> None:
        if self._saved_step == self.global_steps:
            return
        # VeRL saves while a sampler that shares the trainer's GPUs sleeps, to leave it room.
        awake = self.trainer_mode == "sync" and not is_offline(self._steering)
        if awake:
            self.checkpoint_manager.sleep_replicas()
        self._save_checkpoint()
        if awake:
            self.checkpoint_manager.update_weights(self.global_steps)


def _rows(dataset: Any) -> Iterator[TaskRow]:
    return (task_row(dataset[index]) for index in range(len(dataset)))
