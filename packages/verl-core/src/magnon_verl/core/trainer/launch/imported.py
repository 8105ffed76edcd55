"""The tasks of a source that names an importer: imported, and then audited."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.data.importing import import_rows
from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.options import parse_options
from magnon_verl.core.protocol.data import Importer
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.recipes.schema import Source
from magnon_verl.core.scoring.scorer import Scorer

_TASK_FILES = (".jsonl", ".parquet")


def check_importers(recipe: Recipe) -> None:
    """Refuse an unknown importer or option, without importing anything."""
    for source in (recipe.dataset, *recipe.dataset.mix):
        if name := source.importer:
            importer: type[Importer[Any]] = registry.load_class("importers", name, Importer)
            parse_options(importer.options_type, source.options, name)
            absent = "" if Path(source.path or "").expanduser().exists() else ", and does not exist"
            _note(f"{source.path} is not imported in a dry run{absent}.")


def imported_rows(source: Source, recipe: Recipe) -> list[TaskRow]:
    """The sound tasks. The audit tries no mutants, which take most of its time."""
    assert source.importer
    assert source.path
    path = Path(source.path).expanduser()
    if not path.exists():
        raise InputError(
            f"{path} does not exist. Set dataset.path to what `{source.importer}` is to import."
        )
    try:
        rows = list(import_rows(source.importer, path, source.options, _note))
    except InputError as error:
        if path.suffix in _TASK_FILES or (path / "train.jsonl").exists():
            raise InputError(f"{error} For task files, set dataset.importer=null.") from None
        raise
    _note(f"Auditing {len(rows)} tasks.")
    sound = []
    problems: Counter[str] = Counter()
    with Scorer(workers=recipe.cluster.reward_workers, settings=recipe.scoring_settings) as scorer:
        for row, finding in Auditor(scorer, mutants=0).audit_all(rows):
            if finding.sound:
                sound.append(row)
            else:
                _note(f"Left out {row.id}: {finding.problems[0]}")
                problems[finding.problems[0].partition(":")[0]] += 1
    causes = ", ".join(f"{count} {code}" for code, count in problems.most_common())
    if not sound:
        raise InputError(f"No task imported from {path} is sound: {causes}.")
    _note(f"{len(sound)} of {len(rows)} tasks are sound" + (f" ({causes})." if causes else "."))
    return sound


def _note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
