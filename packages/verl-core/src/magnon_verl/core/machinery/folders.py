"""Where files that are not the user's own go: the cache folder, and scratch folders."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from magnon_verl.core.protocol.errors import InputError


def cache_folder() -> Path:
    """`MAGNON_VERL_CACHE`, or `magnon-verl` in the user's cache. It may not exist yet."""
    if chosen := os.environ.get("MAGNON_VERL_CACHE"):
        return Path(chosen).expanduser().resolve()
    return (
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "magnon-verl"
    )


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty private folder, removed afterwards. In a worker, it is removed after a kill too."""
    folder = Path(tempfile.mkdtemp(prefix="magnon-verl-")).resolve()
    try:
        yield folder
    finally:
        remove_tree(folder)


def remove_tree(top: str | Path) -> None:
    """Remove a folder that an answer could write to, however deep or unreadable it made it."""
    with suppress(RecursionError):
        shutil.rmtree(top, ignore_errors=True)
    pending = [top] if os.path.isdir(top) and not os.path.islink(top) else []
    with suppress(OSError):
        while pending:
            for entry in list(os.scandir(folder := pending.pop())):
                if entry.is_dir(follow_symlinks=False):
                    # Moved to the top, so that no path grows too long.
                    os.chmod(entry, 0o700)
                    pending.append(tempfile.mkdtemp(dir=top))
                    os.rename(entry, pending[-1])
                else:
                    os.unlink(entry)
            if folder != top:
                os.rmdir(folder)
        os.rmdir(top)


def source_files(path: Path, *patterns: str) -> list[Path]:
    """The file itself, or a folder's files that match each pattern in turn, but for hidden ones."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"Cannot read {path}: there is no such file or folder.")
    return [
        file
        for pattern in patterns
        for file in sorted(path.rglob(pattern))
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    ]
