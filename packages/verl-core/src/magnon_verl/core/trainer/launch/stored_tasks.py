"""Lets a run resume on the tasks that it began with, although generators and importers change."""

import hashlib
from dataclasses import dataclass, field

from magnon_verl.core.data.generate import Split
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.run_hook import RunInfo
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.trainer.launch.tasks import Tasks, gather_tasks, sources


@dataclass(frozen=True)
class _StoredTasks(Tasks):
    texts: dict[Split, str] = field(default_factory=dict)

    def text(self, split: Split) -> str:
        return self.texts[split]


def stored_tasks(recipe: Recipe, earlier: RunInfo, directory: RunDirectory) -> Tasks | None:
    """The tasks in the run directory, if they are whole and the recipe still asks for them.

    None where a task file has changed since, so that the run refuses to resume.
    """
    if _asked_for(recipe) != _asked_for(Recipe.model_validate(earlier.recipe)):
        return None
    texts: dict[Split, str] = {}
    for data in earlier.data:
        file = directory.data_folder / f"{data.split}.jsonl"
        if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != data.sha256:
            return None
        texts[data.split] = file.read_bytes().decode()
    if not texts:
        return None
    splits = {
        split: [TaskRow.model_validate_json(line) for line in text.split("\n") if line]
        for split, text in texts.items()
    }
    stored = _StoredTasks(splits, earlier.data[0].source, texts)
    is_made = any(source.generator or source.importer for source in sources(recipe))
    return stored if is_made or _lines(stored) == _lines(gather_tasks(recipe)) else None


def _asked_for(recipe: Recipe) -> tuple[object, ...]:
    return recipe.dataset, recipe.system_prompt, recipe.reward_weights, recipe.env.name


def _lines(tasks: Tasks) -> list[str]:
    """Without tags, which change neither a prompt nor a verdict."""
    rows = (row for rows in tasks.splits.values() for row in rows)
    return sorted(row.model_copy(update={"tags": {}}).to_json() for row in rows)
