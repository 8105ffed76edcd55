"""Writes files so that a reader, or a crash, never sees half of one."""

import errno
import io
import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from magnon_verl.core.protocol.errors import InfrastructureError, InputError

_OPEN_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def no_room(error: OSError, what: Path | str) -> InfrastructureError | None:
    """The error for the user, if this one says that a disk or a quota is full."""
    if error.errno not in _NO_ROOM:
        return None
    cause = os.strerror(error.errno)
    advice = "Make room, and run the command again."
    return InfrastructureError(f"Cannot write {what}: {cause}. {advice}", "disk_full")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A failed write does not say which file it was to."""
    try:
        yield
    except OSError as error:
        if full := no_room(error, path):
            raise full from None
        raise


class _NamedFile(io.FileIO):
    """Names itself when a write fails, since the caller may have several files open."""

    def __init__(self, staged: Path, path: Path) -> None:
        super().__init__(staged, "a")
        self._path = path

    def write(self, data: Any, /) -> int:
        with _naming(self._path):
            return super().write(data)


def append_whole(file: int, data: bytes) -> None:
    """Write all of `data` to a descriptor or, if it is a file on a disk that fills, none of it."""
    unwritten = memoryview(data)
    try:
        while unwritten:
            unwritten = unwritten[os.write(file, unwritten) :]
    except OSError:
        with suppress(OSError):  # it is no file
            os.ftruncate(file, os.lseek(file, len(unwritten) - len(data), os.SEEK_END))
        raise


def append_lines(path: Path, lines: Iterable[str], *, durable: bool = False) -> None:
    """Add all of these lines to a file, or none. With `durable` they outlast a loss of power."""
    with _naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab", buffering=0) as file:
            append_whole(file.fileno(), "".join(f"{line}\n" for line in lines).encode())
            if durable:
                os.fsync(file.fileno())


def print_line(line: str) -> None:
    """`print`, at once. Where output goes to a disk that fills, the file ends on a whole line."""
    if sys.stdout is sys.__stdout__:
        append_whole(1, f"{line}\n".encode())
    else:
        print(line, flush=True)


@contextmanager
def staging(path: Path) -> Iterator[Path]:
    """A file name to write to. The file takes the place of `path` if the block succeeds."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if str(path).startswith(_OPEN_STREAMS) or (path.exists() and not path.is_file()):
        with _naming(path):
            yield path  # a device, a pipe, or a file that the shell has opened for us
        return
    path = path.resolve()
    staged = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.touch()
    except OSError as error:
        raise no_room(error, path) or InputError(
            f"Cannot write {path}: {error.strerror}."
        ) from None
    try:
        with _naming(path):
            yield staged
            with staged.open("rb") as written:
                os.fsync(written.fileno())
            staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A text file that takes the place of `path` if the block succeeds."""
    with (
        staging(path) as staged,
        io.TextIOWrapper(io.BufferedWriter(_NamedFile(staged, path)), encoding="utf-8") as file,
    ):
        yield file
