"""Reads a table one row at a time. The content decides the format, not the file's name."""

import io
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from magnon_verl.core.machinery.readers.csv_rows import csv_rows
from magnon_verl.core.machinery.readers.hub import hub_rows, is_dataset_id
from magnon_verl.core.machinery.readers.json_rows import json_rows
from magnon_verl.core.machinery.readers.json_tables import data_frame_rows, wrapped_rows
from magnon_verl.core.machinery.readers.text import decode, open_bytes, require_text
from magnon_verl.core.protocol.errors import InputError, explain

ModelT = TypeVar("ModelT", bound=BaseModel)

_HEAD_CHARS = 2**16
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a spreadsheet's workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"ARROW1": "an Arrow file",
    b"\xff\xff\xff\xff": "an Arrow file",
    b"version https://git-lfs": "a Git LFS pointer, which `git lfs pull` replaces with the data",
}


@dataclass(frozen=True)
class Record:
    """One row's fields, and its place, such as `tasks.jsonl:12`."""

    where: str
    fields: dict[str, Any]
    columnar: bool = False
    """From CSV, Parquet or the hub, where a row cannot leave a column out or mix its types."""

    def named(self, names: Iterable[str]) -> dict[str, Any]:
        """The fields, with those that match one of `names` but for case or spacing renamed."""
        return renamed(self.fields, names)

    def parse(self, model: type[ModelT], fields: dict[str, Any] | None = None) -> ModelT:
        """The row as a typed value, or an `InputError` with its place and field."""
        try:
            return model.model_validate(
                self.named(model.model_fields) if fields is None else fields
            )
        except ValidationError as error:
            raise InputError(f"{self.where}: {explain(error)}") from None


def read_records(source: str | Path) -> Iterator[Record]:
    """The rows of JSON Lines, JSON, CSV or Parquet, gzipped or not, or of a hub data set."""
    for record in _records(source):
        _restore_integers(record.fields, nested=record.columnar)
        yield record


def _restore_integers(fields: dict[str, Any], nested: bool) -> None:
    """pandas makes floats of a column of integers that has a gap, and `1813.0` is other text."""
    for name, cell in fields.items():
        if type(cell) is float and cell.is_integer() and abs(cell) < 2**53:
            fields[name] = int(cell)
        elif nested and isinstance(cell, dict):
            _restore_integers(cell, nested=False)


def _records(source: str | Path) -> Iterator[Record]:
    if is_dataset_id(str(source)):
        for number, row in enumerate(hub_rows(str(source)), 1):
            yield Record(f"{source}, row {number}", row, columnar=True)
        return
    path = Path(source)
    with open_bytes(path) as stream:
        if stream.peek(4).startswith(b"PAR1"):
            for number, row in enumerate(_parquet_rows(path, stream), 1):
                yield Record(f"{path}, row {number}", row, columnar=True)
            return
        for mark, kind in _OTHER_FORMATS.items():
            if stream.peek(len(mark)).startswith(mark):
                raise InputError(f"{path} is {kind}. Give CSV, JSON or Parquet, plain or gzipped.")
        text = decode(stream)
        blank = 0
        while (head := text.readline(_HEAD_CHARS)) and not head.strip():
            blank += 1
        head = "\n" * blank + head
        require_text(head, path, 1)
        if head.lstrip().startswith(("{", "[")):
            yield from _json_records(path, json_rows(path, head, text))
        elif head.strip():
            for line, row in csv_rows(path, head, text):
                yield Record(f"{path}:{line}", row, columnar=True)


def _json_records(path: Path, rows: Iterator[tuple[int, dict[str, Any]]]) -> Iterator[Record]:
    last_line = 0
    for count, (line, row) in enumerate(rows, 1):
        frame = data_frame_rows(row)
        for number, inner in enumerate(held := frame or wrapped_rows(row) or (), 1):
            yield Record(f"{path}:{line}, row {number}", inner, columnar=bool(frame))
        if not held:
            # A whole array may be on one line.
            yield Record(f"{path}:{line}" + (f", row {count}" if line == last_line else ""), row)
        last_line = line


def _parquet_rows(path: Path, stream: io.BufferedReader) -> Iterator[dict[str, Any]]:
    import pyarrow
    from pyarrow import parquet

    with tempfile.TemporaryFile() as copy:
        # Parquet is read from its end, which a pipe or gzip cannot do.
        plain = isinstance(stream.raw, io.FileIO) and stream.seekable()
        if not plain:
            shutil.copyfileobj(stream, copy)
        try:
            # Without these, a whole row group is read ahead, and pandas writes just one.
            file = stream if plain else copy
            table = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            for batch in table.iter_batches(256, use_threads=False):
                yield from batch.to_pylist(maps_as_pydicts="strict")
        except (pyarrow.ArrowException, OSError, ValueError, KeyError) as error:
            raise InputError(f"{path}: not a readable Parquet file ({error}).") from None


def renamed(fields: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """`fields`, with those that match one of `names` but for case or spacing renamed."""
    absent = {_folded(name): name for name in names if name not in fields}
    return {absent.pop(_folded(key), key): value for key, value in fields.items()}


def _folded(name: str) -> str:
    return "_".join(name.casefold().split()).replace("-", "_")
