"""Checks a recipe's `validation` and `recheck` sections, and gives the run its copy of each set."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from magnon_verl.core.evaluation.recheck import Rechecker
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.machinery.readers.hub import is_dataset_id
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.run_hook import RunInfo
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.runs.best import has_stalled

log = logging.getLogger(__name__)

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
    trained = {row.messages for row in train if row.env is None}
    for name, rows in sets.items():
        if leaked := [row.id for row in rows if row.messages in trained]:
            log.warning(
                "%d of the %d tasks of the validation set %s have the prompt of a training task, "
                "such as %s.",
                len(leaked),
                len(rows),
                name,
                leaked[0],
            )
        text, copy = "".join(row.to_json() + "\n" for row in rows), run.tasks_file(name)
        if resuming and copy.is_file() and copy.read_bytes() != text.encode():
            raise InputError(
                f"Cannot resume {run.path}: the validation set {name} has changed. Set "
                f"validation.sets.{name}={copy}, or give the new tasks another name."
            )
        with replacing(copy) as file:
            file.write(text)


def staged_sets(recipe: Recipe, run: RunInfo) -> list[list[TaskRow]]:
    """The rows of the sets that `stage_steering` has copied."""
    if not run.data:
        return []
    # A dry run has staged its files somewhere else than in the run directory.
    staged = RunDirectory(run.data[0].path.parents[1])
    files = [staged.tasks_file(name) for name in recipe.validation.sets]
    return [[row for _, row in read_tasks(file)] for file in files if file.is_file()]


def stays_stopped(recipe: Recipe, run: RunDirectory, step: int) -> bool:
    """Whether validation had stalled at the checkpoint that the run would resume from."""
    options = recipe.validation
    history = run.summary().history(options.select_by) if step else ()
    so_far = [entry for entry in history if entry.step <= step]
    return has_stalled(so_far, options.patience, options.min_improvement)


def _rows(path: str | Path, name: str) -> list[TaskRow]:
    rows: dict[str, TaskRow] = {}
    for where, row in _read(path, name):
        if not row.messages:
            raise InputError(f"{where}: prompt: validation needs one.")
        # Each task counts once, even in a copy of a mix's training tasks.
        row = row.model_copy(update={"repeats": 1}) if hasattr(row, "repeats") else row
        if rows.setdefault(row.id, row) is not row:
            raise InputError(f"{where}: the id {row.id} is taken by an earlier row.")
    if not rows:
        raise InputError(f"validation.sets.{name}: {path} holds no tasks.")
    return list(rows.values())


def _read(path: str | Path, name: str) -> list[tuple[str, TaskRow]]:
    try:
        return list(read_tasks(path))
    except InputError as error:
        raise InputError(f"validation.sets.{name}: {error}") from None
