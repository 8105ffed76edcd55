"""Reads task rows and samples."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from magnon_verl.core.machinery.readers.cells import messages_or_text, structured, without_nulls
from magnon_verl.core.machinery.readers.records import Record, read_records
from magnon_verl.core.machinery.readers.task_cells import fitted, task_types
from magnon_verl.core.machinery.readers.verl_rows import from_verl
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Response, Sample, TaskRow

log = logging.getLogger(__name__)

_VERL_COLUMNS = ("data_source", "reward_model", "extra_info")
_ROW_KEYS = frozenset(Sample.model_fields)


class _Answer(BaseModel, defer_build=True, coerce_numbers_to_str=True):
    id: str | None = None
    task_id: str = Field(min_length=1)
    response: Response


def read_tasks(source: str | Path) -> Iterator[tuple[str, TaskRow]]:
    """Each task row with its place in the file. An id that is used twice is refused."""
    places: dict[str, str] = {}
    for number, record in enumerate(read_records(source)):
        row = record.parse(TaskRow, row_fields(record, number))
        if row.id in places:
            raise InputError(f"{record.where}: id: {row.id!r} is already used at {places[row.id]}.")
        places[row.id] = record.where
        yield record.where, row


def read_samples(
    source: str | Path, tasks: str | Path | None = None
) -> Iterator[tuple[str, Sample]]:
    """Each sample with its place. With `tasks`, a row's `task_id` names its task there."""
    known = {row.id: row for _, row in read_tasks(tasks)} if tasks else {}
    warned = False
    for number, record in enumerate(read_records(source)):
        named = record.named(["task_id", "reward", "env", "response"])
        if named.get("response", "") is None and not warned:
            log.warning("%s: a null response is scored as an empty answer.", record.where)
            warned = True
        whole = named.get("reward") or named.get("env") or "data_source" in named
        if "task_id" in named and not tasks and not whole:
            raise InputError(f"{record.where}: task_id: name the task file with --tasks.")
        if tasks and (named.get("task_id") not in (None, "") or not whole):
            yield record.where, _answered(record, known, tasks)
        else:
            yield from _samples(record, row_fields(record, number))


def _samples(record: Record, fields: dict[str, Any]) -> Iterator[tuple[str, Sample]]:
    # VeRL's generation adds a list of answers to each row.
    answers = None if "response" in fields else structured(fields.pop("responses", None))
    if not (isinstance(answers, list) and answers):
        yield record.where, record.parse(Sample, fields)
        return
    for place, answer in enumerate(answers):
        sample = record.parse(Sample, fields | {"response": answer})
        yield record.where, sample.model_copy(update={"id": f"{sample.id}/{place}"})


def _answered(record: Record, known: dict[str, TaskRow], tasks: str | Path) -> Sample:
    answer = record.parse(_Answer)
    # An id such as `1.0` is read as `1` from a table, and only one of the two files may be one.
    spellings = (answer.task_id, f"{answer.task_id}.0", answer.task_id.removesuffix(".0"))
    row = next((known[id] for id in spellings if id in known), None)
    if row is None:
        raise InputError(f"{record.where}: task_id: {tasks} has no task {answer.task_id!r}.")
    if row.env is None and not isinstance(answer.response, str):
        raise InputError(f"{record.where}: response: the task is single-turn, so give one text.")
    if row.env is not None and record.columnar:
        answer = record.parse(
            _Answer, {**answer.model_dump(), "response": structured(answer.response)}
        )
    return row.answered(answer.response, answer.id)


def row_fields(record: Record, number: int) -> dict[str, Any]:
    """The fields of a task row or sample, whatever the layout. `number` counts rows from 0."""
    if _is_plain(record):
        return record.fields
    fields = record.named([*Sample.model_fields, *_VERL_COLUMNS])
    cells: dict[str, Any] = {}
    for key in [key for key in fields if "." in key]:
        # A flattened table has columns such as `task.top`.
        parent, _, child = key.partition(".")
        if (parent := parent.lower()) in ("task", "reward", "tags", *_VERL_COLUMNS):
            cell = fields.pop(key)
            if cell in (None, ""):
                continue
            if parent == "task":
                cells[child] = cell
            elif isinstance(held := fields.get(parent) or {}, dict):
                fields[parent] = held | {child: cell}
    if record.columnar:
        fields = _from_columns(fields)
    if "data_source" in fields and "reward" not in fields and "env" not in fields:
        source, judge, extra = (fields.pop(key, None) for key in _VERL_COLUMNS)
        truth = judge.get("ground_truth") if isinstance(judge := structured(judge), dict) else None
        try:
            found = from_verl(str(source), truth, extra)
        except InputError as error:
            raise InputError(f"{record.where}: {error}") from None
        answer = {"response": fields["response"]} if "response" in fields else {}
        return {"id": f"{source}-{number}"} | fields | found | answer
    task = fields.get("task") or {}
    if isinstance(task, dict) and (cells or record.columnar or None in task.values()):
        fields["task"] = fitted(task_types(fields.get("reward"), fields.get("env")), task, cells)
    return fields


def _is_plain(record: Record) -> bool:
    """Most rows are, and a router reads thousands a second."""
    if record.columnar or not record.fields.keys() <= _ROW_KEYS:
        return False
    task = record.fields.get("task")
    return not (isinstance(task, dict) and None in task.values())


def _from_columns(fields: dict[str, Any]) -> dict[str, Any]:
    fields = {k: v for k, v in fields.items() if v not in (None, "") or k == "response"}
    turns = ("solution", "response") if "env" in fields else ()
    for key in ("task", "reward", "stop", "tags", *turns):
        if key in fields:
            fields[key] = without_nulls(structured(fields[key]))
    for key in ("solution", "response"):
        if type(fields.get(key)) in (int, float):  # a column that held nothing but numbers
            fields[key] = str(fields[key])
    if "prompt" in fields:
        fields["prompt"] = messages_or_text(fields["prompt"])
    return fields
