"""Gathers the tasks that a recipe names, as the rows that the run will train and validate on."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from magnon_verl.core.data.generate import Split, generate
from magnon_verl.core.data.split import Splits, hold_out, sharing_an_origin
from magnon_verl.core.data.unread_fields import warn_of_unread_fields
from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.machinery.readers.hub import is_dataset_id
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.recipes.schema import Source
from magnon_verl.core.trainer.launch.imported import imported_rows

log = logging.getLogger(__name__)

_TEST_NAMES = ("test", "validation", "val")


@dataclass(frozen=True)
class Tasks:
    """The rows of each split, with the recipe's weights and environment applied."""

    splits: Splits
    source: str

    def text(self, split: Split) -> str:
        """A split as a task file."""
        return "".join(row.to_json() + "\n" for row in self.splits[split])


def sources(recipe: Recipe) -> Sequence[Source]:
    """The one source of a recipe, or those that it mixes."""
    return recipe.dataset.mix or [recipe.dataset]


def needs_hub(recipe: Recipe) -> bool:
    """Whether gathering the tasks would contact the hub."""
    paths = [path for s in (recipe.dataset, *recipe.dataset.mix) for path in (s.path, s.test_path)]
    return any(is_dataset_id(path) for path in paths if path)


def needs_importing(recipe: Recipe) -> bool:
    """Whether gathering the tasks would run an importer and the verifiers."""
    return any(source.importer for source in sources(recipe))


def gather_tasks(recipe: Recipe) -> Tasks:
    """Read or generate the tasks. The same recipe and files always give the same rows."""
    dataset = recipe.dataset
    parts = [_read(source, recipe, dataset.test_path) for source in sources(recipe)]
    shared_test = _rows(dataset.test_path) if dataset.test_path else []
    tested = shared_test or [row for part in parts for row in part["test"]]
    parts = [_without_origins_of(tested, part) for part in parts]
    if dataset.mix:
        parts = _tagged(parts, dataset.mix)
        parts = _mixed(parts, [source.weight for source in dataset.mix])
    splits: Splits = {
        "train": [row for part in parts for row in part["train"]],
        "test": [row for part in parts for row in part["test"]],
    }
    if dataset.test_path:
        splits["test"] = shared_test
    source = " + ".join(s.path or f"{s.generator} (seed {s.seed})" for s in sources(recipe))
    if not splits["test"]:
        raise InputError(f"{source} leaves no tasks to validate on. Set dataset.test_path.")
    if dataset.test_path or any(s.path for s in sources(recipe)):
        _warn_of_leaks(splits)
    count = sum(getattr(row, "repeats", 1) for row in splits["train"])
    if count < recipe.training.prompts_per_step:
        raise InputError(
            f"{source} has {count} training tasks, fewer than training.prompts_per_step, which is "
            f"{recipe.training.prompts_per_step}."
        )
    splits = {name: [_judged(row, recipe) for row in rows] for name, rows in splits.items()}
    warn_of_unread_fields([*splits["train"], *splits["test"]])
    return Tasks(splits, source)


def _without_origins_of(tested: list[TaskRow], part: Splits) -> Splits:
    leaked = {id(row): row for row in sharing_an_origin({"train": part["train"], "test": tested})}
    if leaked:
        example = next(iter(leaked.values()))
        log.warning(
            "%d tasks are not trained on, because a held-out task has their origin, such as %s.",
            len(leaked),
            example.tags["origin"],
        )
    return {"train": [row for row in part["train"] if id(row) not in leaked], "test": part["test"]}


def _warn_of_leaks(splits: Splits) -> None:
    trained = {row.messages for row in splits["train"] if row.env is None}
    if leaked := [row.id for row in splits["test"] if row.messages in trained]:
        log.warning(
            "%d of %d held-out tasks have the prompt of a training task, such as %s. The held-out "
            "pass rate will be too high.",
            len(leaked),
            len(splits["test"]),
            leaked[0],
        )


def _read(source: Source, recipe: Recipe, shared_test: str | None) -> Splits:
    if source.generator:
        return _generated(source, source.generator, recipe)
    assert source.path
    path, test_path = source.path, source.test_path
    if not source.importer and (folder := Path(path).expanduser()).is_dir():
        path = _file_in(folder, ["train"]) or ""
        if not path:
            raise InputError(f"{folder} has no train.jsonl, train.parquet or the like.")
        test_path = test_path or _file_in(folder, _TEST_NAMES)
    rows = imported_rows(source, recipe) if source.importer else _rows(path)
    if shared_test:
        return {"train": rows, "test": []}
    if test_path:
        return {"train": rows, "test": _rows(test_path)}
    if is_dataset_id(path) and ":" not in path.removeprefix("hf:"):
        for name in _TEST_NAMES:
            with suppress(InputError):
                return {"train": rows, "test": _rows(f"{path}:{name}")}
    return hold_out(rows, source.test_size)


def _generated(source: Source, name: str, recipe: Recipe) -> Splits:
    options = dict(source.options)
    if recipe.env.name == name:
        options["multi_turn"] = True
    splits: Splits = {"train": [], "test": []}
    for split, row in generate(
        name,
        train_size=source.train_size,
        test_size=source.test_size,
        seed=source.seed,
        options=options,
    ):
        splits[split].append(row)
    return splits


def _file_in(folder: Path, names: Sequence[str]) -> str | None:
    return next((str(file) for name in names for file in sorted(folder.glob(f"{name}.*"))), None)


def _rows(path: str) -> list[TaskRow]:
    rows = []
    for where, row in read_tasks(path if is_dataset_id(path) else Path(path).expanduser()):
        if not row.messages:
            raise InputError(f"{where}: prompt: training needs one.")
        repeats = getattr(row, "repeats", 1)
        if not isinstance(repeats, int) or repeats < 1:
            raise InputError(f"{where}: repeats: must be a whole number from 1.")
        rows.append(row)
    if not rows:
        raise InputError(f"{path} holds no tasks.")
    return rows


def _tagged(parts: list[Splits], mix: Sequence[Source]) -> list[Splits]:
    """Give each row the tag `mix`, which names its source: a generator, or a file or folder."""
    names = [source.generator or Path(source.path or "").name for source in mix]
    if len(set(names)) < len(names):
        names = [f"{number}/{name}" for number, name in enumerate(names, 1)]
    return [
        {
            split: [row.model_copy(update={"tags": row.tags | {"mix": name}}) for row in rows]
            for split, rows in part.items()
        }
        for part, name in zip(parts, names, strict=True)
    ]


def _mixed(parts: list[Splits], weights: Sequence[float]) -> list[Splits]:
    """Repeat the rows of smaller sources until each has its share. No row is left out."""
    ids = [{row.id for rows in part.values() for row in rows} for part in parts]
    clash = len(set().union(*ids)) < sum(map(len, ids))
    scale = max(len(part["train"]) / weight for part, weight in zip(parts, weights, strict=True))
    mixed: list[Splits] = []
    for number, (part, weight) in enumerate(zip(parts, weights, strict=True), 1):
        if not part["train"]:
            log.warning("Source %d of the mix has no task left to train on.", number)
        prefix = f"{number}/" if clash else ""
        each, more = divmod(round(scale * weight), max(len(part["train"]), 1))
        train = [
            row.model_copy(update={"id": prefix + row.id, "repeats": each + (place < more)})
            for place, row in enumerate(part["train"])
        ]
        test = [row.model_copy(update={"id": prefix + row.id}) for row in part["test"]]
        mixed.append({"train": train, "test": test})
    return mixed


def _judged(row: TaskRow, recipe: Recipe) -> TaskRow:
    """The row under the recipe's system prompt, weights and environment."""
    row = row.with_system_prompt(recipe.system_prompt)
    weights, env = recipe.reward_weights, recipe.env.name
    if row.env is None and env is None:
        return row.model_copy(update={"reward": weights}) if weights else row
    # In a multi-turn row, the reward that the environment calls is part of the task.
    task = dict(row.task)
    if weights:
        task["reward"] = dict(weights)
    elif row.reward is not None:
        task["reward"] = row.reward if isinstance(row.reward, str) else dict(row.reward)
    changes = {"env": registry.env_name(env or row.env or ""), "reward": None, "task": task}
    if row.env is None:
        solution = (row.solution,) if isinstance(row.solution, str) else None
        return row.model_copy(update=changes | {"solution": solution})
    return row.model_copy(update=changes)
