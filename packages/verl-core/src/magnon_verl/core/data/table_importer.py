"""The `table` importer: any table's columns, mapped to a reward's task."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, JsonValue

from magnon_verl.core.protocol.data import Importer
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.reward import Settings
from magnon_verl.core.protocol.rows import TaskRow

if TYPE_CHECKING:
    from magnon_verl.core.machinery.readers import Record

_PLACEHOLDER = re.compile(r"\{([\w. -]+)\}")
_ROW_FIELDS = ("id", "prompt", "solution", "prefill", "stop", "suffix")
_ABSENT = object()


class TableOptions(Settings):
    """`reward=NAME`, then `FIELD=COLUMN` for a row's fields and `task.FIELD=COLUMN` for its task's.

    In place of a column: a template such as `Solve {question}`, or `=VALUE` for a constant.
    """

    model_config = ConfigDict(extra="allow")

    reward: str
    """The reward that judges every row."""


class Table(Importer[TableOptions]):
    """Your own table: `reward=NAME prompt=COLUMN task.FIELD=COLUMN ...`."""

    options_type = TableOptions

    def rows(
        self, path: Path, options: TableOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        from magnon_verl.core.machinery import registry
        from magnon_verl.core.machinery.readers import read_records
        from magnon_verl.core.machinery.readers.cells import messages_or_text
        from magnon_verl.core.machinery.readers.task_cells import fitted

        task_type = registry.get_reward(options.reward).task_type
        targets = [*_ROW_FIELDS, *(f"task.{name}" for name in task_type.model_fields)]
        required = {"prompt"} | {
            f"task.{name}" for name, field in task_type.model_fields.items() if field.is_required()
        }
        given: dict[str, JsonValue] = options.model_extra or {}
        if unknown := given.keys() - set(targets):
            raise InputError(f"Cannot map {min(unknown)!r}. The fields are: {', '.join(targets)}.")
        places: dict[str, str] = {}
        for number, record in enumerate(read_records(path), 1):
            found = _mapped(record, targets, given, required)
            cells = {k.removeprefix("task."): v for k, v in found.items() if k.startswith("task.")}
            task = record.parse(task_type, fitted([task_type], {}, cells))
            row = record.parse(
                TaskRow,
                {"id": str(number)}
                | {name: _as_text(found[name]) for name in _ROW_FIELDS if name in found}
                | {
                    "reward": options.reward,
                    "prompt": messages_or_text(_as_text(found["prompt"])),
                    "task": task.model_dump(mode="json", exclude_defaults=True, by_alias=True),
                },
            )
            if (first := places.setdefault(row.id, record.where)) != record.where:
                raise InputError(f"{record.where}: id: {row.id!r} is already used at {first}.")
            yield row


def _mapped(
    record: "Record", targets: list[str], given: dict[str, JsonValue], required: set[str]
) -> dict[str, Any]:
    found = {}
    for target in targets:
        # A column with the field's own name needs no mapping.
        source = given.get(target, target.removeprefix("task."))
        value = _evaluate(source, record)
        if value is _ABSENT and target not in given:
            value = _cell(target, record)
        if value is _ABSENT and (target in given or target in required):
            advice = (
                f"For a constant, write {target}=={source}"
                if target in given
                else f"Give {target}=COLUMN"
            )
            raise InputError(
                f"{record.where}: {target}={source} names a column that is not there. "
                f"The columns are: {', '.join(record.fields)}. {advice}."
            )
        if value not in (_ABSENT, None, ""):
            found[target] = value
        elif target in required:
            raise InputError(f"{record.where}: {target}: {source} is empty in this row.")
    return found


def _evaluate(source: JsonValue, record: "Record") -> Any:
    if not isinstance(source, str):
        # A column's name may be a number.
        return _cell(str(source), record) if str(source) in record.fields else source
    if source.startswith("="):
        return source[1:]
    if (value := _cell(source, record)) is not _ABSENT or not _PLACEHOLDER.search(source):
        return value
    values = {name: _cell(name, record) for name in _PLACEHOLDER.findall(source)}
    if any(value is _ABSENT for value in values.values()):
        return _ABSENT
    if all(value in (None, "") for value in values.values()):
        return None
    return _PLACEHOLDER.sub(lambda m: "" if values[m[1]] is None else str(values[m[1]]), source)


def _cell(name: str, record: "Record") -> Any:
    from magnon_verl.core.machinery.readers.cells import without_binary

    return without_binary(_column(name, record.fields), f"{record.where}: {name}")


def _column(name: str, fields: Any) -> Any:
    from magnon_verl.core.machinery.readers.cells import structured

    if not isinstance(fields := structured(fields), dict):
        return _ABSENT
    for key in sorted(fields, key=lambda key: key != name):
        if key.casefold() == name.casefold():
            return fields[key]
    parent, dot, rest = name.partition(".")
    return _column(rest, _column(parent, fields)) if dot else _ABSENT


def _as_text(cell: Any) -> Any:
    return cell if isinstance(cell, list | dict) else str(cell)
