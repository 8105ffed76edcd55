"""Checks a recipe's `validation` and `recheck` sections, and gives the run its copy of each set."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from magnon_verl.core.evaluation.recheck import Rechecker
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.machinery.readers.hub import is_dataset_id
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunDirectory

Sets = Mapping[str, Sequence[TaskRow]]


def read_validation_sets(recipe: Recipe, *, dry_run: bool) -> Sets:
    """The rows of each named set. They keep their own rewards. A dry run skips those on the hub."""
    sets = {}
    for name, path in recipe.validation.sets.items():
        if not (dry_run and is_dataset_id(path)):
            rows = _rows(path if is_dataset_id(path) else Path(path).expanduser(), name)
            sets[name] = [row.with_system_prompt(recipe.system_prompt) for row in rows]
    return sets


def stage_steering(recipe: Recipe, train: Sequence[TaskRow], sets: Sets, run: RunDirectory) -> None:
    """Raise `InputError` for a stricter judge that cannot work, or a set that has changed."""
    if recipe.recheck.per_step:
        try:
            Rechecker(train, recipe.scoring_settings, recipe.recheck)
        except InputError as error:
            raise InputError(f"recheck: {error}") from None
    resuming = bool(run.checkpoints())
    for name, rows in sets.items():
        text, copy = "".join(row.to_json() + "\n" for row in rows), run.tasks_file(name)
        if resuming and copy.is_file() and copy.read_bytes() != text.encode():
            raise InputError(
                f"Cannot resume {run.path}: the validation set {name} has changed. Set "
                f"validation.sets.{name}={copy}, or give the new tasks another name."
            )
        with replacing(copy) as file:
            file.write(text)


def _rows(path: str | Path, name: str) -> list[TaskRow]:
    rows: dict[str, TaskRow] = {}
    for where, row in read_tasks(path):
        if not row.messages:
            raise InputError(f"{where}: prompt: validation needs one.")
        if rows.setdefault(row.id, row) is not row:
            raise InputError(f"{where}: the id {row.id} is taken by an earlier row.")
    if not rows:
        raise InputError(f"validation.sets.{name}: {path} holds no tasks.")
    return list(rows.values())
