"""One attempt at a run, from the last checks to the last step."""

from typing import Any

import ray
from jinja2 import TemplateError
from omegaconf import OmegaConf
from verl.utils.config import omega_conf_to_dataclass
from verl.utils.device import get_device_name

import magnon_verl.core.trainer.glue  # noqa: F401
from magnon_verl.core.data.preferences import read_preferences
from magnon_verl.core.machinery.extras import require_extra
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.trainer.launch.model_checks import check_model
from magnon_verl.core.trainer.launch.model_settings import model_settings
from magnon_verl.core.trainer.launch.run_spec import Hardware, RunSpec
from magnon_verl.core.trainer.launch.steering_checks import staged_sets
from magnon_verl.core.trainer.launch.verl_config import build_config
from magnon_verl.core.trainer.launch.vllm_checks import check_context, check_gpu
from magnon_verl.core.trainer.losses.batch import length
from magnon_verl.core.trainer.rollout.prompts import Example, PromptEncoder
from magnon_verl.core.trainer.rollout.solutions import solution_examples
from magnon_verl.core.trainer.rollout.training_data import pairs_file
from magnon_verl.core.trainer.verl.trainer import fit
from magnon_verl.core.trainer.verl.warm_start import warm_start


class Session:
    """Building one checks the configuration and the prompts, and needs no Ray."""

    def __init__(self, spec: RunSpec, hardware: Hardware) -> None:
        self._spec, self._hardware = spec, hardware
        self.config = build_config(spec, hardware)
        self._examples: list[Example] = []
        if not spec.dry_run:
            self._check_device()
        if spec.run.base_model.path.is_dir():
            self._check_tasks()

    def config_text(self) -> str:
        """VeRL's configuration, as YAML."""
        return str(OmegaConf.to_yaml(self.config))

    def train(self) -> None:
        """Run on the Ray cluster that this process is connected to."""
        spec, directory = self._spec, self._spec.directory
        _refuse_a_shared_queue()
        print(f"This attempt is Ray's job {ray.get_runtime_context().get_job_id()}.")
        run = spec.run.model_copy(update={"device": self._hardware.device})
        directory.start(run, spec.recipe.training.max_steps)
        if spec.recipe.warm_start.steps:
            folder = directory.path / "warm_start"
            if run.resumed_from is None:
                warm_start(self.config, spec.recipe.warm_start, self._examples, folder)
            self.config.actor_rollout_ref.model.path = str(folder)
        with replacing(directory.path / "verl.yaml") as file:
            file.write(self.config_text())
        fit(self.config)

    def _check_device(self) -> None:
        earlier = self._spec.directory
        if self._spec.run.resumed_from and earlier.info().device != self._hardware.device:
            raise InputError(f"Cannot resume {earlier.path}: it ran on a {earlier.info().device}.")
        if resumed := self._spec.run.resumed_from:
            saved = len(list(resumed.path.glob("actor/model_world_size_*_rank_*.pt")))
            ranks = self.config.trainer.nnodes * self.config.trainer.n_gpus_per_node
            if saved and saved != ranks:
                raise InputError(
                    f"Cannot resume {earlier.path}: its checkpoint is in shards for {saved} "
                    f"training GPUs, and now there are {ranks}. Restore that number, or export "
                    "the model and start a new run from it."
                )
        if self._hardware.device == "gpu":
            require_extra("gpu", "Training on GPUs")
            if self._hardware.gpu:
                check_gpu(self.config.actor_rollout_ref.rollout, self._hardware.gpu)
        elif get_device_name() != "cpu":
            raise InputError("VeRL did not load our CPU plugin. Unset VERL_USE_EXTERNAL_PLUGINS.")

    def _check_tasks(self) -> None:
        recipe = self._spec.recipe
        model = self._load_model_config()
        encoder = PromptEncoder(model.tokenizer, self.config.data.apply_chat_template_kwargs)
        check_model(recipe, model, encoder, sharded=self._hardware.sharded)
        if changes := model_settings(recipe, self._hardware, self.config, model):
            self.config = build_config(self._spec, self._hardware, changes)
        limit = self.config.data.max_prompt_length
        longest = limit + self.config.data.max_response_length
        context = getattr(model.hf_config, "max_position_embeddings", longest)
        if longest > context:
            raise InputError(
                f"training.max_prompt_tokens and max_response_tokens add up to {longest}, but "
                f"{recipe.base_model} reads {context} tokens at most."
            )
        if self._hardware.device == "gpu":
            check_context(self.config.actor_rollout_ref.rollout, model.hf_config)
        rows = {d.split: [row for _, row in read_tasks(d.path)] for d in self._spec.run.data}
        splits = (*rows.values(), *staged_sets(recipe, self._spec.run))
        lengths = [(_prompt_length(row, encoder), row.id) for split in splits for row in split]
        if too_long := [found for found in lengths if found[0] > limit]:
            most, name = max(too_long)
            raise InputError(
                f"{len(too_long)} of {len(lengths)} prompts are longer than "
                f"training.max_prompt_tokens, which is {limit}. The longest, of the task {name}, "
                f"has {most} tokens."
            )
        if rows:
            self._check_training_data(rows["train"], encoder, longest)
            if encoder.opens_reasoning(rows["train"][0]):
                # Otherwise `format` would fail an answer for closing the tag that it was given.
                key = "magnon.reward_settings.format.reasoning"
                OmegaConf.update(self.config, key, "opened_by_prompt", force_add=True)
        if recipe.warm_start.steps and rows and self._spec.run.resumed_from is None:
            self._examples = self._solved(rows["train"], encoder, longest)

    def _check_training_data(
        self, rows: list[TaskRow], encoder: PromptEncoder, longest: int
    ) -> None:
        """Something must be left to learn from, once all that is too long has been left out."""
        recipe = self._spec.recipe
        # A dry run has staged its files somewhere else than in the run directory.
        pairs = pairs_file(RunDirectory(self._spec.run.data[0].path.parents[1]))
        answers: list[tuple[TaskRow, list[Any]]]
        if recipe.dpo.pairs and pairs.is_file():
            what = "dpo.pairs: no pair"
            answers = [(pair.row, [pair.chosen, pair.rejected]) for pair in read_preferences(pairs)]
        elif recipe.algorithm == "sft" and not any(row.env for row in rows):
            what = "dataset: no solution"
            answers = [(row, [row.solution]) for row in rows if isinstance(row.solution, str)]
        else:
            return
        if not any(
            all(length(encoder.example(row, text)) <= longest for text in texts)
            for row, texts in answers
        ):
            raise InputError(
                f"{what} fits in the {longest} tokens of training.max_prompt_tokens and "
                "max_response_tokens."
            )

    def _load_model_config(self) -> Any:
        name = self._spec.recipe.base_model
        try:
            model = omega_conf_to_dataclass(self.config.actor_rollout_ref.model)
        except Exception as error:
            cause = " ".join(str(error.__cause__ or error).split())[:400]
            raise InputError(f"base_model: cannot load {name}: {cause}") from None
        return model

    def _solved(self, rows: list[TaskRow], encoder: PromptEncoder, longest: int) -> list[Example]:
        examples = solution_examples(rows, encoder, self._spec.recipe)
        fitting = [e for e in examples if len(e.prompt_ids) + len(e.response_ids) <= longest]
        if not fitting:
            raise InputError(f"warm_start: no task has a solution that fits in {longest} tokens.")
        print(f"The warm start has solutions that fit for {len(fitting)} of {len(rows)} tasks.")
        return fitting


def _prompt_length(row: TaskRow, encoder: PromptEncoder) -> int:
    try:
        return len(encoder.prompt(row))
    except TemplateError as error:
        raise InputError(f"The chat template refuses the task {row.id}: {error}") from None


def _refuse_a_shared_queue() -> None:
    try:
        ray.get_actor("TransferQueueController", namespace="transfer_queue")
    except ValueError:
        return
    raise InputError(
        "Another VeRL run is using this Ray cluster. VeRL has one queue for each cluster, so the "
        "two runs would train on each other's samples. Wait for it, or use another cluster."
    )
