"""Streams the rows of delimited text, as spreadsheets save it."""

import csv
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from magnon_verl.core.machinery.readers.spreadsheets import CellReader, plain_spaces
from magnon_verl.core.machinery.readers.text import MAX_RECORD_CHARS, require_text
from magnon_verl.core.protocol.errors import InputError

log = logging.getLogger(__name__)

_QUOTING = (
    "If a quotation mark is part of a cell's text, put the cell in double quotes and double the "
    "marks inside it, or save the table as JSON Lines."
)


def csv_rows(path: Path, head: str, text: TextIO) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with the line on which it starts. `head` runs up to the first line with text."""
    csv.field_size_limit(MAX_RECORD_CHARS)
    first = head.lstrip("\n")
    skipped = len(head) - len(first)
    if first.strip().lower().startswith("sep=") and len(hint := first.rstrip("\r\n")) == 5:
        delimiter, first, skipped = hint[4], text.readline(MAX_RECORD_CHARS + 1), skipped + 1
    else:
        # In a tie the comma loses, as it is the likeliest to be part of a column's name.
        delimiter = max("\t;,|", key=lambda mark: len(first.split(mark)))
    # Spaces belong to a cell, unless the header shows them to follow every delimiter.
    padded = first.count(delimiter) == first.count(f"{delimiter} ")
    row_lines: list[str] = []
    lines = _lines(path, first, text, skipped, row_lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    cell_reader = CellReader(delimiter)
    line, header, warned = skipped + 1, None, False
    try:
        for cells in reader:
            where = f"{path}:{line}"
            if header is None:
                header = _header(cells, where)
            elif any(cell.strip() for cell in cells):
                if not warned and _may_be_several_rows(row_lines, len(header), delimiter):
                    _report_joined_rows(len(row_lines), delimiter, where)
                    warned = True
                _check_width(cells, len(header), delimiter, where)
                named = zip(header, cells, strict=False)
                yield line, {name: cell_reader.read(cell, where, name) for name, cell in named}
            line = skipped + reader.line_num + 1
            row_lines.clear()
    except csv.Error as error:
        problem = str(error).replace("\t", "\\t")
        raise InputError(f"{path}:{line}: not valid CSV ({problem}). {_QUOTING}") from None


def _lines(path: Path, line: str, text: TextIO, number: int, taken: list[str]) -> Iterator[str]:
    while line:
        number += 1
        require_text(line, path, number)
        taken.append(line)
        yield line
        line = text.readline(MAX_RECORD_CHARS + 1)


def _may_be_several_rows(lines: list[str], width: int, delimiter: str) -> bool:
    """Whether the lines of one quoted row could be several rows of a file that has no quoting."""
    filled = [line for line in lines if line.strip()]
    if len(filled) < 2:
        return False
    marks = [line.count(delimiter) for line in filled]
    if delimiter != "\t":
        return set(marks) == {width - 1}
    # A quoted cell leaves its row's first or last line short. Tabs that indent code do not count.
    unindented = [line.lstrip().count("\t") for line in filled]
    ends_are_whole = min(marks[0], unindented[-1]) >= width - 1
    return ends_are_whole or (min(marks) >= width - 1 and all(unindented))


def _report_joined_rows(lines: int, delimiter: str, where: str) -> None:
    message = (
        f"{where}: a quotation mark at the start of a cell makes one row of {lines} lines that "
        f"look like several rows. {_QUOTING}"
    )
    # Many programs write TSV without quoting. With other delimiters, the quoting is likely meant.
    if delimiter == "\t":
        raise InputError(message)
    log.warning("%s", message)


def _check_width(cells: list[str], width: int, delimiter: str, where: str) -> None:
    if len(cells) < width or any(cells[width:]):
        raise InputError(
            f"{where}: {len(cells)} cells, but the header has {width}. Put text that holds "
            f"{delimiter!r}, a line break or a quotation mark in double quotes."
        )


def _header(cells: list[str], where: str) -> list[str]:
    names = [plain_spaces(cell).strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    if len(names) < 2 or not all(map(str.isprintable, names)):
        raise InputError(
            f"{where}: not JSON, Parquet, or CSV that starts with a header of two or more columns. "
            "Remove any title above the header."
        )
    folded = [name.casefold() for name in names]
    if repeated := [name for name in names if folded.count(name.casefold()) > 1]:
        raise InputError(f"{where}: the column {repeated[0]!r} appears twice.")
    return names
