"""Expands a file's includes and macros as synthesis would, and keeps its comments."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import pyslang
from pyslang import Diags
from pyslang.syntax import SyntaxPrinter, SyntaxTree

from magnon_verl.core import InputError
from magnon_verl.core.files import read_text
from magnon_verl.volterra.mining.checkout import HEADERS, SOURCES, Checkout
from magnon_verl.volterra.mining.syntax import Unusable, errors_in

MAX_FILE_CHARS = 2_000_000

_SKIPPED = r'//[^\n]*+|/\*.*?\*/|"(?:[^"\\\n]|\\.)*+"'
_INCLUDE = re.compile(rf'{_SKIPPED}|`include\b[ \t]*+(?:["<]([^">\n]*)[">]|([^\n]*))', re.DOTALL)
_DEFINE = re.compile(r"^[ \t]*`define[ \t]+(\w+)", re.MULTILINE)
_PRAGMA = r"(?://|/\*)[ \t]*(?:synthesis|synopsys|pragma|cadence)[ \t]+(?:translate|synthesis)[_ ]"
_NOT_FOR_SYNTHESIS = re.compile(rf"{_PRAGMA}off\b.*?{_PRAGMA}on\b(?:[ \t]*\*/|[^\n]*)", re.DOTALL)
# Stands for a file that cannot be found. It is an error only where no `ifdef skips it.
_MISSING = "`missing_include__"
_MAX_SHARED_MACRO_FILES = 8


class Preprocessor:
    """Includes are resolved here, not by the parser, so that none reads outside the checkout."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._texts: dict[Path, str] = {}
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for file in checkout.files:
            self._by_name[file.name].append(file)

    def expand(self, file: Path) -> tuple[str, str | None]:
        """The file without directives, and the first error of its preprocessing, if any.

        A macro that the file neither defines nor includes is taken from the nearest file that
        defines it, as when all files are compiled together.
        """
        missing: list[str] = []
        text = self._with_includes(file, (), missing)
        defines = {"SYNTHESIS": "", **self._checkout.defines}
        prelude = "".join(f"`define {name} {value}\n" for name, value in defines.items())
        borrowed: list[Path] = []
        while True:
            expanded, unknown = _expanded(prelude, text)
            if unknown is None:
                return _NOT_FOR_SYNTHESIS.sub("", expanded), None
            if unknown.startswith(_MISSING):
                name = missing[int(unknown.removeprefix(_MISSING))]
                raise Unusable("an included file is missing", name)
            others = [f for f in self._definers[unknown[1:]] if f not in (file, *borrowed)]
            if not others or len(borrowed) == _MAX_SHARED_MACRO_FILES:
                return _NOT_FOR_SYNTHESIS.sub("", expanded), unknown
            borrowed.append(nearest(others, file))
            prelude += self._with_includes(borrowed[-1], (file,), missing) + "\n"

    def _with_includes(self, file: Path, within: tuple[Path, ...], missing: list[str]) -> str:
        size = 0

        def included(found: re.Match[str]) -> str:
            nonlocal size
            if not found[0].startswith("`"):
                # A header's comments are about the header, and would crowd every prompt.
                return " " if within and _is_plain_comment(found[0]) else found[0]
            target = self._resolve(found[1], file) if found[1] else None
            if target is None:
                missing.append(found[1] or found[2])
                return f"{_MISSING}{len(missing) - 1} "
            if target in (*within, file):
                return ""
            text = self._with_includes(target, (*within, file), missing)
            size += len(text)
            if size > MAX_FILE_CHARS:
                raise Unusable("too large", f"its includes exceed {MAX_FILE_CHARS:,} characters")
            return f"\n{text}\n"

        return _INCLUDE.sub(included, self._read(file))

    def _resolve(self, name: str, includer: Path) -> Path | None:
        name = name.replace("\\", "/")
        for folder in (includer.parent, *self._checkout.include_folders):
            file = (folder / name).resolve()
            allowed = (self._checkout.root, includer.parent, *self._checkout.include_folders)
            if file.is_file() and any(map(file.is_relative_to, allowed)):
                return file
        tail = "/" + re.sub(r"^(\.\.?/)+", "", name)
        known = [f for f in self._by_name[Path(name).name] if str(f).endswith(tail)]
        return nearest(known, includer) if known else None

    def _read(self, file: Path) -> str:
        if file not in self._texts:
            try:
                if file.stat().st_size > MAX_FILE_CHARS:
                    raise Unusable("too large", f"{file.name} is over {MAX_FILE_CHARS:,} bytes")
                self._texts[file] = read_text(file, lossy=True)
            except (InputError, OSError) as error:
                raise Unusable(
                    "cannot be read", str(error).replace(f"{file.parent}/", "")
                ) from None
        return self._texts[file]

    @cached_property
    def _definers(self) -> dict[str, list[Path]]:
        """The files that define each macro."""
        checkout = self._checkout
        found: dict[str, list[Path]] = defaultdict(list)
        for file in dict.fromkeys([*checkout.sources, *checkout.libraries, *checkout.files]):
            if file.suffix.lower() in (*SOURCES, *HEADERS):
                try:
                    for name in set(_DEFINE.findall(self._read(file))):
                        found[name].append(file)
                except Unusable:
                    continue
        return found


def nearest(files: Iterable[Path], to: Path) -> Path:
    """The file that shares the most folders with another, and of those the shallowest."""
    return min(files, key=lambda f: (-len(os.path.commonpath([f, to])), len(f.parts), f))


def _is_plain_comment(text: str) -> bool:
    """Not a string, a pragma, or a line of a macro that goes on."""
    return text[0] == "/" and not re.match(_PRAGMA, text) and not re.search(r"(?m)\\$|`\"", text)


def _expanded(prelude: str, text: str) -> tuple[str, str | None]:
    """The text under the prelude's macros, and the first macro that neither defines."""
    boundary = "// end of the prelude\n"
    try:
        tree = SyntaxTree.fromFileInMemory(f"{prelude}{boundary}{text}", pyslang.SourceManager())
    except RuntimeError:
        raise Unusable("syntax error", "the code is nested too deeply") from None
    printer = SyntaxPrinter(tree.sourceManager).setIncludeDirectives(False).setExpandMacros(True)
    printed = printer.setIncludeSkipped(True).setSquashNewlines(False).print(tree).str()
    unknown = (
        re.search(r"`\w+", message)
        for error, message in errors_in(tree.diagnostics, tree.sourceManager)
        if error.code == Diags.UnknownDirective
    )
    return printed.partition(boundary)[2], next((found[0] for found in unknown if found), None)
