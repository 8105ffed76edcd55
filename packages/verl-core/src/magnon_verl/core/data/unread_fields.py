"""Finds the fields of a task that no reward reads, such as a misspelt constraint."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TypeVar

from pydantic import BaseModel, JsonValue, ValidationError

from magnon_verl.core.machinery import registry
from magnon_verl.core.protocol.errors import MagnonError
from magnon_verl.core.protocol.rows import Task, TaskRow
from magnon_verl.core.scoring.weights import ONLY_IF

log = logging.getLogger(__name__)

RowT = TypeVar("RowT", bound=TaskRow)


@dataclass(frozen=True)
class UnreadField:
    """A field's name, with dots if it is nested, and a known name that it resembles."""

    name: str
    likely: str | None = None

    def __str__(self) -> str:
        hint = f" (did you mean `{self.likely}`?)" if self.likely else ""
        return f"no reward reads the task's field `{self.name}`{hint}"


def unread_fields(row: TaskRow) -> list[UnreadField]:
    """The fields that make no difference to any of the row's rewards, or to its environment.

    A row that cannot be scored here has none: scoring reports that fault.
    """
    try:
        parsed = [_parsed(kind, row.task) for kind in _task_types(row)]
    except (MagnonError, ValidationError):
        return []
    read_by_core = (ONLY_IF, "reward") if row.env else (ONLY_IF,)
    return [
        field
        for field in dict.fromkeys(_unread(row.task, parsed))
        if field.name not in read_by_core and not _changes_any(row.task, field.name, parsed)
    ]


def warning_of_unread_fields(rows: Iterable[RowT]) -> Iterator[RowT]:
    """The rows, with one warning for each field that some of them have and no reward reads."""
    layouts: set[str] = set()
    warned: set[str] = set()
    for row in rows:
        layout = repr((row.reward, row.env, row.task.get("reward"), list(row.task)))
        if layout not in layouts:
            layouts.add(layout)
            for field in unread_fields(row):
                if field.name not in warned:
                    warned.add(field.name)
                    log.warning("%s: %s, so it has no effect.", row.id, field)
        yield row


def warn_of_unread_fields(rows: Iterable[TaskRow]) -> None:
    """Give those warnings for rows that are already in memory."""
    for _ in warning_of_unread_fields(rows):
        pass


def _task_types(row: TaskRow) -> list[type[Task]]:
    """Rewards of weight 0 count too: their fields are left out on purpose."""
    kinds: list[type[Task]] = []
    rewards: str | Mapping[str, float] | None = row.reward
    if row.env is not None:
        env = registry.get_env(row.env)
        kinds, rewards = [env.task_type], env.reward_for(row.task)
    names = rewards if isinstance(rewards, Mapping) else [rewards] if rewards else []
    return [*kinds, *(registry.get_reward(str(name)).task_type for name in names)]


def _parsed(kind: type[Task], task: Mapping[str, JsonValue]) -> Task:
    return kind.model_validate_json(json.dumps(task))


def _unread(given: JsonValue, readers: Sequence[object], prefix: str = "") -> Iterator[UnreadField]:
    """`readers` are what each reward made of `given`."""
    if isinstance(given, list):
        lists = [r for r in readers if isinstance(r, list | tuple) and len(r) == len(given)]
        for place, item in enumerate(given if len(lists) == len(readers) else ()):
            yield from _unread(item, [reader[place] for reader in lists], prefix)
    models = [reader for reader in readers if isinstance(reader, BaseModel)]
    if not isinstance(given, dict) or not models or len(models) < len(readers):
        return
    if any(model.model_config.get("extra") == "allow" for model in models):
        return
    known = [_values(model) for model in models]
    for key, value in given.items():
        inner = [values[key] for values in known if key in values]
        if inner:
            yield from _unread(value, inner, f"{prefix}{key}.")
        else:
            similar = get_close_matches(key, [name for values in known for name in values], n=1)
            yield UnreadField(prefix + key, similar[0] if similar else None)


def _values(model: BaseModel) -> dict[str, object]:
    fields = type(model).model_fields
    return {field.alias or name: getattr(model, name) for name, field in fields.items()}


def _changes_any(task: Mapping[str, JsonValue], name: str, parsed: Sequence[Task]) -> bool:
    """A validator may read a field under another name, so try the task without it."""
    without = _without(dict(task), name.split("."))
    assert isinstance(without, dict)
    try:
        return any(_parsed(type(model), without) != model for model in parsed)
    except ValidationError:
        return True


def _without(value: JsonValue, path: Sequence[str]) -> JsonValue:
    if isinstance(value, list):
        return [_without(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if key != ".".join(path)}
    if path[0] in kept:
        kept[path[0]] = _without(kept[path[0]], path[1:])
    return kept
