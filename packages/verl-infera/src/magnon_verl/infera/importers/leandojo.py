"""LeanDojo Benchmark 4. Its rows hold only positions, so the text comes from the checkout."""

import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from pydantic import BaseModel, Field, PositiveInt

from magnon_verl.core import Importer, InputError, Settings, TaskRow
from magnon_verl.core.files import read_records
from magnon_verl.infera.answers import fenced
from magnon_verl.infera.prompts import prompt_for
from magnon_verl.infera.source import declaration_start, open_statement, proof_start, tokens
from magnon_verl.infera.task import REWARD, LeanTask


class _Theorem(BaseModel, defer_build=True):
    """A row of `train.json`, `val.json` or `test.json`. Lines and columns count from 1."""

    commit: str = ""
    file_path: str
    full_name: str = Field(min_length=1)
    start: tuple[PositiveInt, PositiveInt]
    end: tuple[PositiveInt, PositiveInt]


class DojoOptions(Settings):
    """Options of the importer `leandojo`."""

    source: Path
    """The checkout that was traced, at the benchmark's commit, with its `.lake/packages`."""
    context_chars: int = Field(default=4000, ge=0)
    """How much of the text before a theorem its prompt shows. The checker always has all of it."""


class LeanDojo(Importer[DojoOptions]):
    """A split of LeanDojo Benchmark 4, such as random/test.json, with source=CHECKOUT."""

    options_type = DojoOptions

    def rows(
        self, path: Path, options: DojoOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        root = options.source.expanduser().resolve()
        if not root.is_dir():
            raise InputError(f"source: {root} is not a folder.")
        if path.is_dir():
            raise InputError(f"{path} is a folder; give one split, such as random/test.json.")
        dojo = _lean_dojo()
        opened = lru_cache(maxsize=256)(lambda file: dojo.LeanFile(root, Path(file)))
        taken: set[str] = set()
        for record in read_records(path):
            theorem = record.parse(_Theorem)
            where = f"{record.where}: {theorem.full_name}"
            file = PurePosixPath(theorem.file_path)
            if file.is_absolute() or ".." in file.parts or file.suffix != ".lean":
                raise InputError(f"{where}: {file} is not a .lean file inside the checkout.")
            if not (root / file).is_file():
                note(f"{where} is left out: there is no {root / file}.")
                continue
            try:
                before, declaration = _cut(dojo, opened(theorem.file_path), theorem)
            except (RuntimeError, OSError, UnicodeError) as error:
                raise InputError(f"{where}: cannot read {file}: {error}") from None
            if not _declares(declaration, theorem.full_name):
                raise InputError(
                    f"{where} is not at line {theorem.start[0]} of {root / file}. "
                    f"Check out the benchmark's commit {theorem.commit} there."
                )
            start = declaration_start(before)
            header, declaration = before[:start], before[start:] + declaration
            if (proof := proof_start(declaration)) is None:
                note(f"{where} is left out: its proof was not found.")
                continue
            task = LeanTask(header=header, formal_statement=open_statement(declaration[:proof]))
            id = theorem.full_name
            id = f"{file}:{theorem.start[0]}:{id}" if id in taken else id
            taken.add(id)
            yield TaskRow(
                id=id,
                reward=REWARD,
                prompt=prompt_for(task, context_chars=options.context_chars),
                task=task.model_dump(mode="json", exclude_defaults=True),
                solution=fenced(declaration),
                tags={"source": "leandojo", "origin": id},
            )
        note(f"Run `lake build` in {root}, and score with --set infera.lean.project={root}")


def _lean_dojo() -> ModuleType:
    if not find_spec("lean_dojo"):
        raise InputError(
            "This importer needs the `leandojo` extra. "
            "Run: pip install 'magnon-verl-infera[leandojo]'"
        )
    from unittest.mock import patch  # slow to import, and `list` loads this module

    # Given a token, lean-dojo logs in to GitHub as it is imported. It also loads any .env file.
    with patch.dict(os.environ, GITHUB_ACCESS_TOKEN=""):
        try:
            return import_module("lean_dojo")
        except Exception as error:
            raise InputError(f"lean-dojo cannot be imported (it needs git): {error}") from None


def _cut(dojo: ModuleType, file: Any, theorem: _Theorem) -> tuple[str, str]:
    """The text before a theorem and its own; both are empty if the file has no such range."""
    inside = all(
        line <= file.num_lines and column <= file.num_columns(line) + 1
        for line, column in (theorem.start, theorem.end)
    )
    if not inside or theorem.start > theorem.end:
        return "", ""
    start, end = dojo.Pos(*theorem.start), dojo.Pos(*theorem.end)
    return file[:start], file[start:end]


def _declares(declaration: str, full_name: str) -> bool:
    words = [token.text for token in tokens(declaration)]
    keyword = next((i for i, word in enumerate(words[:-1]) if word in ("theorem", "lemma")), None)
    if keyword is None:
        return False
    unquoted = str.maketrans("", "", "«»")
    written = words[keyword + 1].removeprefix("_root_.").rstrip(".").translate(unquoted)
    return f".{full_name.translate(unquoted)}".endswith(f".{written}")
