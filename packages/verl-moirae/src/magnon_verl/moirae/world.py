"""What steps act on: a folder of text files and an SQLite database, both new for each run."""

import re
import sqlite3
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from pydantic import JsonValue

from magnon_verl.core.files import scratch
from magnon_verl.moirae.contract import Row, WorldState
from magnon_verl.moirae.expressions import StepFailure

_PATH = re.compile(r"[\w@+-][\w@+. -]{0,99}(/[\w@+-][\w@+. -]{0,99}){0,7}", re.ASCII)
_NAME = re.compile(r"[a-z_][a-z0-9_]{0,63}")


class World:
    """Every method raises `StepFailure` for a bad path, name or value."""

    def __init__(self, state: WorldState) -> None:
        self._cleanup = ExitStack()
        # An episode's turns may come from different threads, though never two at once.
        self._database = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._cleanup.callback(self._database.close)
        self._columns: dict[str, list[str]] = {}
        self._written: set[str] = set()
        try:
            for path, text in state.files.items():
                self.write(path, text)
            for table, rows in state.tables.items():
                for row in rows or ({},):
                    self._widen(table, row)
                for row in rows:
                    self.insert(table, row)
        except StepFailure:
            self.close()
            raise

    @cached_property
    def _root(self) -> Path:
        return self._cleanup.enter_context(scratch())

    def read(self, path: str) -> str:
        """A file's text."""
        if path not in self._written:
            raise StepFailure("not_found")
        return (self._root / path).read_bytes().decode()

    def write(self, path: str, text: str) -> None:
        """Create or replace a file. Its path is relative, and no part starts with a dot."""
        if not _PATH.fullmatch(path):
            raise StepFailure("bad_path")
        try:
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
            (self._root / path).write_bytes(text.encode(errors="replace"))
        except (IsADirectoryError, NotADirectoryError, FileExistsError):
            raise StepFailure("bad_path") from None
        self._written.add(path)

    def remove(self, path: str) -> None:
        """Delete a file."""
        self.read(path)
        (self._root / path).unlink()
        self._written.remove(path)

    def select(self, table: str, where: Mapping[str, JsonValue]) -> list[Row]:
        """The rows with these values, in the order of their insertion."""
        test = " AND ".join([f'"{name}" IS ?' for name in self._known(table, where)] or ["1"])
        found = self._execute(f'SELECT * FROM "{table}" WHERE {test} ORDER BY rowid', where)
        return [dict(zip(self._columns[table], row, strict=True)) for row in found]

    def insert(self, table: str, row: Mapping[str, JsonValue], *, create: bool = False) -> None:
        """Add a row. With `create`, also its table and columns if they are missing."""
        if create:
            self._widen(table, row)
        if row.get("id") is None:
            row = {**row, "id": f"{table}-{len(self.select(table, {})) + 1}"}
        names = ", ".join(f'"{name}"' for name in self._known(table, row))
        self._execute(f'INSERT INTO "{table}" ({names}) VALUES ({",".join("?" * len(row))})', row)

    def update(self, table: str, key: JsonValue, values: Mapping[str, JsonValue]) -> None:
        """Set columns of the row with this id."""
        if not values or "id" in values:
            raise StepFailure("bad_argument")
        changes = ", ".join(f'"{name}" = ?' for name in self._known(table, values))
        sql = f'UPDATE "{table}" SET {changes} WHERE id IS ?'
        if not self._execute(sql, {**values, "id": key}).rowcount:
            raise StepFailure("not_found")

    def delete(self, table: str, key: JsonValue) -> None:
        """Remove the row with this id."""
        self._known(table, {})
        if not self._execute(f'DELETE FROM "{table}" WHERE id IS ?', {"id": key}).rowcount:
            raise StepFailure("not_found")

    def state(self) -> WorldState:
        """Everything in it now."""
        return WorldState.model_construct(
            files={path: self.read(path) for path in sorted(self._written)},
            tables={table: tuple(self.select(table, {})) for table in self._columns},
        )

    def close(self) -> None:
        """Delete the folder and the database."""
        self._cleanup.close()

    def _widen(self, table: str, row: Mapping[str, JsonValue]) -> None:
        if not all(map(_NAME.fullmatch, (table, *row))) or table.startswith("sqlite_"):
            raise StepFailure("bad_name")
        if table not in self._columns:
            self._columns[table] = list(dict.fromkeys(("id", *row)))
            names = ", ".join(f'"{name}"' for name in self._columns[table])
            self._database.execute(f'CREATE TABLE "{table}" ({names}, UNIQUE (id))')
        for name in row:
            if name not in self._columns[table]:
                self._database.execute(f'ALTER TABLE "{table}" ADD COLUMN "{name}"')
                self._columns[table].append(name)

    def _known(self, table: str, values: Mapping[str, JsonValue]) -> list[str]:
        """Only names that the world made itself ever reach SQL text."""
        if table not in self._columns:
            raise StepFailure("no_such_table")
        if not values.keys() <= set(self._columns[table]):
            raise StepFailure("no_such_column")
        return list(values)

    def _execute(self, sql: str, values: Mapping[str, JsonValue]) -> sqlite3.Cursor:
        try:
            return self._database.execute(sql, list(values.values()))
        except sqlite3.IntegrityError:
            raise StepFailure("duplicate_key") from None
        except (sqlite3.ProgrammingError, OverflowError, UnicodeEncodeError):
            raise StepFailure("bad_argument") from None
