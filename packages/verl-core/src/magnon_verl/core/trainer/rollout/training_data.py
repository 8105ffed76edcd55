"""Checks what a recipe's channels learn from, and gives the run its own copy of the pairs."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from magnon_verl.core.data.preferences import read_preferences
from magnon_verl.core.machinery.readers.hub import is_dataset_id
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.recipes.algorithms import channel_weights
from magnon_verl.core.runs import RunDirectory

log = logging.getLogger(__name__)


def pairs_file(run: RunDirectory) -> Path:
    """The run's copy of `dpo.pairs`."""
    return run.data_folder / "pairs.jsonl"


def stage_training_data(
    recipe: Recipe, splits: Mapping[Any, Sequence[TaskRow]], run: RunDirectory, *, dry_run: bool
) -> None:
    """Raise `InputError` if a channel would have nothing to learn from. It needs no torch."""
    only_solutions = recipe.algorithm == "sft" or recipe.sft.source == "solutions"
    solved = any(row.solution for row in splits["train"])
    if channel_weights(recipe)[0] and only_solutions and not solved:
        raise InputError("SFT learns from each task's `solution`, and no training task has one.")
    source = recipe.dpo.pairs
    if source is None or (dry_run and is_dataset_id(source)):
        return
    if Path(source).expanduser().resolve() == run.path:
        raise InputError("dpo.pairs names this very run. Leave it out to pair the run's answers.")
    held_out = {row.messages for row in splits["test"]}
    given = [
        pair.model_copy(update={"prompt": pair.row.with_system_prompt(recipe.system_prompt).prompt})
        for pair in read_preferences(source)
    ]
    pairs = [pair for pair in given if pair.row.messages not in held_out]
    if not pairs:
        raise InputError(f"Every prompt in {source} is that of a held-out task.")
    if len(pairs) < len(given):
        log.warning("Left out %d pairs whose prompts are held out.", len(given) - len(pairs))
    text = "".join(pair.model_dump_json(exclude_none=True) + "\n" for pair in pairs)
    copy = pairs_file(run)
    if run.checkpoints() and not (copy.is_file() and copy.read_bytes() == text.encode()):
        raise InputError(
            f"Cannot resume {run.path}: the pairs in {source} have changed. Set dpo.pairs={copy}, "
            "or start a new run with another --run-dir."
        )
    with replacing(copy) as file:
        file.write(text)
