"""One side of a comparison: how a model did on each task, in an evaluation or a validation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from magnon_verl.core.evaluation.results import Result, digest, read_manifest
from magnon_verl.core.evaluation.transcripts import EVALUATION, Query, Samples, Stored, Transcript
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Tags
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.runs.best import best_step
from magnon_verl.core.runs.records import HELD_OUT, TRAIN, validation_sampling


@dataclass
class TaskOutcome:
    """A task's samples without the errors, and the first that passed and that did not."""

    digest: str | None
    tags: Tags
    samples: int = 0
    passes: int = 0
    examples: dict[bool, Stored] = field(default_factory=dict)

    @property
    def rate(self) -> float:
        """The share that passed."""
        return self.passes / self.samples


@dataclass
class Measurement:
    """`setup` holds the sampling and scoring options, under the names that `eval` gives them."""

    name: str
    model: str
    setup: Mapping[str, JsonValue]
    versions: Mapping[str, Mapping[str, str]]
    source: Samples
    split: str
    tasks: dict[str, TaskOutcome] = field(default_factory=dict)
    rewards: set[str] = field(default_factory=set)
    errors: int = 0
    selected: bool = False
    """Whether this step was picked for its pass rate on these very tasks."""

    def example(self, task_id: str, passed: bool) -> Transcript:
        """An answer to the task that passed, or one that did not."""
        return self.source.transcript(self.tasks[task_id].examples[passed], self.split)


def measure(given: str, split: str = HELD_OUT) -> Measurement:
    """Read an evaluation's folder, or a run's validation: `RUN` is its last, `RUN@STEP` any.

    A step is a number, `first`, `last` or `best`. `split` chooses among a run's validation sets.
    """
    path, step = given, "last"
    if "@" in given and not Path(given).expanduser().exists():
        path, _, step = given.rpartition("@")
    source = Samples(Path(path))
    if source.run:
        return _of_run(source, source.run, path, step, split)
    if path != given:
        raise InputError(f"{path} is an evaluation, which has no steps.")
    manifest = read_manifest(source.path)
    setup = {"system_prompt": None, **manifest.setup, **(manifest.server_sampling or {})}
    model = str(setup.pop("model", ""))
    found = Measurement(given, model, setup, manifest.rewards, source, EVALUATION)
    return _counted(found, (sample for _, sample in source.search(Query())))


def _of_run(source: Samples, run: RunDirectory, path: str, step: str, split: str) -> Measurement:
    if split == TRAIN:
        raise InputError("Each step trains on other tasks, so compare on `test` or a named set.")
    source.splits([split])
    history = run.summary().history(split)
    if not (steps := [entry.step for entry in history]):
        raise InputError(f"{path} has not been validated yet.")
    selecting = run.summary().history(run.selection_split())
    named = {"first": steps[0], "last": steps[-1], "best": best_step(selecting, steps)}
    chosen = ({str(number): number for number in steps} | named).get(step)
    if chosen is None:
        known = ", ".join([*map(str, steps), *named])
        raise InputError(f"{path} has no validation at step {step}. Choose among: {known}.")
    info = run.info()
    model = f"{info.base_model.name} after step {chosen}"
    found = Measurement(f"{path}@{chosen}", model, _setup(info.recipe), info.rewards, source, split)
    found.selected = step == "best" and split == run.selection_split()
    query = Query(steps=range(chosen, chosen + 1), splits=[split])
    return _counted(found, (sample for _, sample in source.search(query)))


def _setup(stored: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    recipe = Recipe.model_validate(stored)
    settings = recipe.scoring_settings
    return {
        "temperature": validation_sampling(stored)[1],
        "top_p": 1.0,
        "max_tokens": recipe.training.max_response_tokens,
        "system_prompt": recipe.system_prompt,
        "reflect": recipe.env.reflect,
        "search": 0,
        "set": {
            f"{name}.{key}": settings[name][key] for name in settings for key in settings[name]
        },
    }


def _counted(found: Measurement, samples: Iterable[Stored]) -> Measurement:
    for sample in samples:
        if sample.status == "error":
            found.errors += 1
            continue
        if sample.task_id not in found.tasks:
            found.tasks[sample.task_id] = _new_outcome(found, sample)
        task, passed = found.tasks[sample.task_id], sample.status == "pass"
        task.samples += 1
        task.passes += passed
        task.examples.setdefault(passed, sample)
        found.rewards.update(name.partition("/")[0] for name in sample.components)
    if not found.tasks:
        raise InputError(f"{found.name} has no judged samples, and {found.errors} errors.")
    return found


def _new_outcome(found: Measurement, sample: Stored) -> TaskOutcome:
    if isinstance(sample, Result):
        return TaskOutcome(sample.task_digest, sample.tags)
    row = found.source.tasks(found.split).get(sample.task_id)
    return TaskOutcome(digest(row), row.tags) if row else TaskOutcome(None, {})
