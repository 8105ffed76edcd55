"""Task rows in VeRL's own layout: `data_source`, `prompt`, `reward_model` and `extra_info`."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.readers.cells import structured, without_binary, without_nulls
from magnon_verl.core.machinery.writing import staging
from magnon_verl.core.protocol.errors import InputError, PluginError
from magnon_verl.core.protocol.rows import TaskRow


def to_verl(row: TaskRow, index: int) -> dict[str, Any]:
    """A row for VeRL. Parquet needs one type per column, so the task travels as JSON text."""
    return {
        "data_source": row.env or max(row.weights, key=lambda name: row.weights[name]),
        "prompt": [message.model_dump() for message in row.messages],
        "reward_model": {"style": "rule", "ground_truth": json.dumps(row.task)},
        "extra_info": {
            "index": index,
            "row": row.model_dump_json(exclude_none=True, exclude={"task"}),
        },
    }


def write_verl_parquet(rows: Iterable[tuple[str, TaskRow]], path: Path) -> int:
    """Write rows, each given with its place, and return how many there were."""
    import pyarrow
    from pyarrow import parquet

    count, remaining, writer = 0, with_unique_ids(rows), None
    with staging(path) as staged:
        while batch := list(islice(remaining, 1000)):
            if silent := [where for where, row in batch if not row.messages]:
                raise InputError(f"{silent[0]}: prompt: training needs one.")
            table = pyarrow.Table.from_pylist(
                [to_verl(row, index) for index, (_, row) in enumerate(batch, count)]
            )
            writer = writer or parquet.ParquetWriter(staged, table.schema)
            writer.write_table(table)
            count += len(batch)
        if writer is None:
            raise InputError("There are no tasks to write.")
        writer.close()
    return count


def with_unique_ids(rows: Iterable[tuple[str, TaskRow]]) -> Iterator[tuple[str, TaskRow]]:
    """Files that are joined may each number their tasks from 1."""
    ids: set[str] = set()
    for where, row in rows:
        id, repeat = row.id, 1
        while id in ids:
            id = f"{row.id}~{(repeat := repeat + 1)}"
        ids.add(id)
        yield where, row.model_copy(update={"id": id})


def from_verl(data_source: str, ground_truth: Any, extra_info: Any) -> dict[str, Any]:
    """The fields of a task row, but for a foreign row's `id` and `prompt`."""
    extra = without_nulls(structured(extra_info)) or {}
    extra = extra if isinstance(extra, dict) else {}
    if isinstance(ours := structured(extra.get("row")), dict):
        return {**ours, "task": structured(ground_truth)}
    ground_truth = without_binary(ground_truth, "reward_model.ground_truth")
    truth = without_nulls(structured(ground_truth))
    name = _reward_for(data_source)
    fields = registry.get_reward(name).task_type.model_fields
    if isinstance(truth, dict) and truth.keys() & fields.keys():
        return {"reward": name, "task": truth}
    # A bare ground truth is the task's first required field; `extra_info` may hold the others.
    required = [key for key, field in fields.items() if field.is_required()]
    task = {key: extra[key] for key in required[1:] if key in extra}
    return {"reward": name, "task": task | dict.fromkeys(required[:1], ground_truth)}


@cache
def _reward_for(data_source: str) -> str:
    if data_source in registry.names("rewards"):
        return data_source
    for name in registry.names("rewards"):
        try:
            if data_source in registry.get_reward(name).data_sources:
                return name
        except PluginError:
            continue
    raise InputError(
        f"data_source: no installed reward scores {data_source!r}. Choose one with `magnon-verl "
        "data import table FILE -o TASKS reward=NAME task.FIELD=reward_model.ground_truth`."
    )
