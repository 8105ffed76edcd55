"""Runs an importer, and checks what it yields."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.options import parse_options
from magnon_verl.core.protocol.data import Importer
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow


def import_rows(
    name: str, path: Path, options: Mapping[str, JsonValue], note: Callable[[str], None]
) -> Iterator[TaskRow]:
    """The tasks that an importer makes of a file or a folder. Each has the tag `source`.

    Args:
        name: The importer, as `magnon-verl list` names it.
        path: What it reads.
        options: Its own options.
        note: Is told of progress, and of what was mended or left out.
    """
    importer: Importer[Any] = registry.load_class("importers", name, Importer)()
    given = parse_options(importer.options_type, options, name)
    ids: set[str] = set()
    for row in importer.rows(path, given, note):
        if row.id in ids:
            raise InputError(f"{path}: two tasks have the id {row.id!r}.")
        ids.add(row.id)
        yield row.model_copy(update={"tags": {"source": name} | row.tags})
    if not ids:
        raise InputError(f"{path} holds no {name} tasks.")
