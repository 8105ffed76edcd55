"""Opens files, gzipped or not, and reads them as text."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TextIO, cast

import webencodings

from magnon_verl.core.protocol.errors import InputError

MAX_RECORD_CHARS = 2**26
"""The most that one row, or one file that is read whole, may hold."""

_NOT_TEXT = (
    'not valid UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8 (in Excel, "CSV UTF-8")'
)


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """A file's content, unzipped if it is gzipped. `-` is standard input."""
    with ExitStack() as stack:
        try:
            raw = sys.stdin.fileno() if str(path) == "-" else path
            stream = stack.enter_context(open(raw, "rb", closefd=raw is path))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(cast(io.RawIOBase, gzip.GzipFile(fileobj=stream)))
            yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path}: the gzip data is damaged or cut short ({error}).") from None
        except UnicodeDecodeError:
            raise InputError(f"{path}: {_NOT_TEXT}.") from None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def decode(stream: io.BufferedReader) -> TextIO:
    """The stream as text, with line ends untouched. Check what is read with `require_text`.

    It is UTF-8, unless a byte-order mark says UTF-16.
    """
    _, encoding = webencodings.decode(stream.peek(3)[:3], webencodings.UTF8)
    # These two codecs drop the mark. Bad bytes become lone surrogates, so an error has a line.
    codec = "utf-8-sig" if encoding is webencodings.UTF8 else "utf-16"
    return io.TextIOWrapper(cast(IO[bytes], stream), codec, errors="surrogateescape", newline="")


def require_text(text: str, path: Path, first_line: int) -> None:
    """Refuse text that held undecodable bytes or is over the size limit."""
    if len(text) > MAX_RECORD_CHARS:
        raise InputError(f"{path}:{first_line}: over the limit of {MAX_RECORD_CHARS} characters.")
    if first_line == 1 and "\0" in text.partition("\n")[0]:
        raise InputError(f"{path}:1: {_NOT_TEXT}.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line = first_line + text.count("\n", 0, error.start)
        raise InputError(f"{path}:{line}: {_NOT_TEXT}.") from None


def read_text(path: Path, *, keep_line_ends: bool = False, lossy: bool = False) -> str:
    """A whole text file, without its byte-order mark.

    Args:
        path: A file in UTF-8, or in UTF-16 with a mark. It may be gzipped; `-` is standard input.
        keep_line_ends: Leave carriage returns as they are. By default every line ends in `\\n`.
        lossy: Read bytes that are not UTF-8 as `?`, for source code, where they are in comments.

    Raises:
        InputError: The file cannot be read, is too large, or is not text. The message names it.
    """
    with open_bytes(path) as stream:
        text = decode(stream).read(MAX_RECORD_CHARS + 1)
    if lossy:
        text = text.encode(errors="replace").decode()
    require_text(text, path, 1)
    return text if keep_line_ends else text.replace("\r\n", "\n").replace("\r", "\n")
