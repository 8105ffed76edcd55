"""Streams the rows of JSON Lines, of a JSON array, or of objects that follow one another."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from magnon_verl.core.machinery.readers.documents import DocumentError, check_size, unique_keys
from magnon_verl.core.machinery.readers.spreadsheets import NO_BREAK_SPACES
from magnon_verl.core.machinery.readers.text import MAX_RECORD_CHARS, require_text
from magnon_verl.core.protocol.errors import InputError

MAX_DEPTH = 100

_PIECE = 2**16
# Files that were joined keep their byte-order marks.
_SPACE = re.compile(f"[ \t\r\n\ufeff{NO_BREAK_SPACES}]*")
_DECODER = json.JSONDecoder(object_pairs_hook=unique_keys)


def json_rows(path: Path, head: str, text: TextIO) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with the line on which it starts. `head` is what was already read of `text`."""
    scanner = _Scanner(path, head, text)
    while mark := scanner.next_mark():
        if mark != "[":
            yield scanner.row()
            continue
        scanner.skip(1)
        mark = scanner.next_mark()
        while mark != "]":
            yield scanner.row()
            mark = scanner.next_mark()
            if mark == ",":
                scanner.skip(1)
                mark = scanner.next_mark()
            elif mark != "]":
                raise scanner.fault("expected , or ] after a row; is the file cut short?")
        scanner.skip(1)


def _ended(piece: str) -> str:
    """A lone carriage return ends a line too."""
    return piece + "\n" if piece.endswith("\r") and len(piece) < _PIECE else piece


class _Scanner:
    def __init__(self, path: Path, head: str, text: TextIO) -> None:
        self._path, self._text = path, text
        self._buffer, self._at, self._line = _ended(head), 0, 1

    def next_mark(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self.skip(len(space[0]) if space else 0)
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def skip(self, count: int) -> None:
        passed = self._buffer[self._at : self._at + count]
        self._line += passed.count("\n")
        self._at += count

    def row(self) -> tuple[int, dict[str, Any]]:
        if (mark := self.next_mark()) != "{":
            require_text(mark, self._path, self._line)
            raise self.fault("a row must be a JSON object" if mark else "the file is cut short")
        line = self._line
        try:
            row, end = self._decode()
            source = self._buffer[self._at : end]
            require_text(source, self._path, line)
            if source.count("[") + source.count("{") > MAX_DEPTH:
                check_size(row, max_depth=MAX_DEPTH)
        except RecursionError:
            raise self.fault(f"the row is nested over {MAX_DEPTH} levels deep") from None
        except DocumentError as error:
            raise self.fault(str(error).rstrip(".")) from None
        self.skip(len(source))
        return line, row

    def fault(self, problem: str, lines_on: int = 0) -> InputError:
        return InputError(f"{self._path}:{self._line + lines_on}: {problem}.")

    def _decode(self) -> tuple[dict[str, Any], int]:
        while True:
            try:
                return _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                # A fault is real once the line that it is on has been read to its end.
                if "\n" in self._buffer[error.pos :] or not self._read_more():
                    on = error.lineno - 1 - self._buffer.count("\n", 0, self._at)
                    place = f"{on} lines further on" if on else f"column {error.colno}"
                    pasted = self._buffer.startswith(tuple(NO_BREAK_SPACES), error.pos)
                    cause = "a no-break space outside any text" if pasted else error.msg
                    raise self.fault(f"not valid JSON ({cause}, {place})") from None
            except DocumentError:
                raise
            except ValueError as error:
                raise self.fault(str(error).partition(";")[0]) from None

    def _read_more(self) -> bool:
        """Add a line or, inside a long row, as much again. A pipe is never read ahead."""
        held = len(self._buffer) - self._at
        if held > MAX_RECORD_CHARS:
            raise self.fault(f"the row is over the limit of {MAX_RECORD_CHARS} characters")
        pieces, size = [], 0
        while size <= held and (piece := self._text.readline(_PIECE)):
            pieces.append(_ended(piece))
            size += len(piece)
            if pieces[-1].endswith("\n") and not self._buffer.endswith("\n"):
                break
        if pieces:
            self._buffer, self._at = self._buffer[self._at :] + "".join(pieces), 0
        return bool(pieces)
