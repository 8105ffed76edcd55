"""Finds a repository's Verilog files, by walking its folder or by reading a `.f` file list."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from magnon_verl.core import InputError
from magnon_verl.core.files import read_text

SOURCES = (".v", ".sv")
HEADERS = (".vh", ".svh", ".h", ".inc", ".vinc", ".svi")

_COMMENT = re.compile(r"/\*.*?\*/|(?:^|(?<=\s))(?://|#)[^\n]*", re.DOTALL | re.MULTILINE)
_VARIABLE = re.compile(r"\$\((\w+)\)|\$\{(\w+)\}|\$(\w+)")
_OPTIONS_WITH_A_VALUE = ("-top", "--top", "--top-module", "-s", "-timescale", "--timescale", "-o")


@dataclass
class Checkout:
    """The files of a repository, and how they are compiled."""

    root: Path
    sources: list[Path] = field(default_factory=list)
    """Their modules become tasks."""
    libraries: list[Path] = field(default_factory=list)
    """Their modules are only instantiated."""
    include_folders: list[Path] = field(default_factory=list)
    defines: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    """Every file under the root."""

    def name_of(self, file: Path) -> str:
        """A file's path as messages and tags give it."""
        return os.path.relpath(file, self.root)


def find_checkout(path: Path, file_list: str | None = None) -> Checkout:
    """The files under a folder, those that a `.f` list names, or one Verilog file."""
    if not path.exists():
        raise InputError(f"{path}: no such folder.")
    path = path.resolve()
    root = path if path.is_dir() else path.parent
    checkout = Checkout(root, files=files_under(root))
    if file_list:
        _read_list(_existing(file_list, [Path.cwd(), root], "file_list"), checkout, ())
    elif path.is_dir():
        checkout.sources = [file for file in checkout.files if file.suffix.lower() in SOURCES]
    elif path.suffix.lower() in SOURCES:
        checkout.sources = [path]
        checkout.libraries = [f for f in checkout.files if f.suffix.lower() in SOURCES]
    elif path.suffix.lower() in (".f", ".flist"):
        _read_list(path, checkout, ())
    else:
        raise InputError(f"{path}: give a folder, a Verilog file, or a file list that ends in .f.")
    checkout.sources = list(dict.fromkeys(checkout.sources))
    if not checkout.sources:
        raise InputError(f"{file_list or path} has no .v or .sv file.")
    return checkout


def files_under(folder: Path) -> list[Path]:
    """In a fixed order, without hidden files and without links that lead out of the folder."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            leaves = file.is_symlink() and not file.resolve().is_relative_to(folder)
            if file.is_file() and not leaves:
                found.append(file)
    return sorted(found)


def _read_list(file: Path, checkout: Checkout, within: tuple[Path, ...]) -> None:
    if file in within:
        raise InputError(f"{file}: the file list includes itself.")
    # Tools differ on what a path is relative to, so each usual base is tried.
    bases = [file.parent, checkout.root, Path.cwd()]
    words = iter(_words(file))
    for where, word in words:
        if word in ("-f", "-F", "-v", "-y", "-I", "-D", *_OPTIONS_WITH_A_VALUE):
            _, value = next(words, (where, ""))
            if not value:
                raise InputError(f"{where}: {word} needs a value.")
        elif word.startswith(("-I", "-D")):
            word, value = word[:2], word[2:]
        elif word.startswith(("+incdir+", "+define+")):
            word, value = "-I" if word[1] == "i" else "-D", word[len("+incdir+") :]
        elif word.startswith(("+", "-")):
            continue
        else:
            word, value = "", word
        if word == "-D":
            checkout.defines |= dict(part.partition("=")[::2] for part in value.split("+") if part)
        elif word == "-I":
            folders = filter(None, value.split("+"))
            checkout.include_folders += [_existing(name, bases, where) for name in folders]
        elif word in ("-f", "-F"):
            _read_list(_existing(value, bases, where), checkout, (*within, file))
        elif word == "-v":
            checkout.libraries.append(_existing(value, bases, where))
        elif word == "-y":
            inside = files_under(_existing(value, bases, where))
            checkout.libraries += [each for each in inside if each.suffix.lower() in SOURCES]
        elif not word and Path(value).suffix.lower() in (".f", ".flist"):
            _read_list(_existing(value, bases, where), checkout, (*within, file))
        elif not word and Path(value).suffix.lower() in (*SOURCES, *HEADERS):
            checkout.sources.append(_existing(value, bases, where))


def _words(file: Path) -> list[tuple[str, str]]:
    """Each word of a file list, with its place."""
    text = read_text(file, lossy=True)
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    found = []
    for number, line in enumerate(text.splitlines(), 1):
        where = f"{file}:{number}"
        for variable in _VARIABLE.finditer(line):
            name = variable[variable.lastindex or 0]
            if name not in os.environ:
                raise InputError(f"{where}: the environment variable {name} is not set.")
        line = _VARIABLE.sub(lambda variable: os.environ[variable[variable.lastindex or 0]], line)
        try:
            words = shlex.split(line.rstrip("\\ ").replace("\\", "/"))
        except ValueError as error:
            raise InputError(f"{where}: {error}.") from None
        found += [(where, word) for word in words]
    return found


def _existing(name: str, bases: list[Path], where: str) -> Path:
    for base in bases:
        if (path := base / Path(name).expanduser()).exists():
            return path.resolve()
    raise InputError(f"{where}: {name} does not exist.")
