"""VERINA: a program, its specification, and the theorem that the one meets the other."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from magnon_verl.core import Importer, InputError, TaskError, TaskRow
from magnon_verl.core.files import read_text
from magnon_verl.infera.answers import fenced
from magnon_verl.infera.importers.checking import open_prover, passing
from magnon_verl.infera.prompts import prompt_for
from magnon_verl.infera.source import open_statement, tokens
from magnon_verl.infera.task import REWARD, LeanLocation, LeanTask

if TYPE_CHECKING:
    from magnon_verl.infera.prover import Prover

_FILE = "task.lean"
_MARK = re.compile(r"^[ \t]*-- !benchmark @(start|end) (\w+).*\n?", re.MULTILINE)
_CUTS = (("start", "proof_aux"), ("end", "proof_aux"), ("start", "proof"), ("end", "proof"))
# VERINA was written for an older Lean, whose library had these under other names.
_RENAMED = {"mkArray": "Array.replicate", "Array.mkArray": "Array.replicate"}


class Verina(Importer[LeanLocation]):
    """VERINA's `datasets/verina` folder: prove that each program meets its specification."""

    options_type = LeanLocation

    def rows(
        self, path: Path, options: LeanLocation, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        files = _problem_files(path)
        posed = unsolved = 0
        with open_prover(options.project, options.toolchain, note) as prover:
            for file in files:
                try:
                    row = _row(file, prover, note)
                except (InputError, TaskError) as error:
                    note(f"{file.parent.name} is left out. {str(error)[:500]}")
                    continue
                posed += 1
                unsolved += row.solution is None
                yield row
        note(f"{posed} of {len(files)} problems are posed, {unsolved} without a known proof.")


def _problem_files(path: Path) -> list[Path]:
    """Takes the data set, one problem's folder, or the root of a checkout."""
    for pattern in (_FILE, f"*/{_FILE}", f"datasets/verina/*/{_FILE}"):
        if files := sorted(path.absolute().glob(pattern)):
            return files
    raise InputError(f"{path} is not VERINA's datasets/verina: no folder in it has a {_FILE}.")


def _row(file: Path, prover: "Prover", note: Callable[[str], None]) -> TaskRow:
    from magnon_verl.infera.checker import Problem

    name, text = file.parent.name, read_text(file)
    try:
        task, solution = _posed(text)
        prover.select(Problem.of(task))
    except TaskError:
        if _with_current_names(text) == text:
            raise
        task, solution = _posed(_with_current_names(text))
        prover.select(Problem.of(task))
        note(f"{name}: functions that Lean has renamed were given their current names.")
    description = file.with_name("description.txt")
    kind = re.fullmatch(r"verina_(\w+)_\d+", name)
    return TaskRow(
        id=name,
        reward=REWARD,
        prompt=prompt_for(task, _introduction(description) if description.is_file() else ""),
        task=task.model_dump(mode="json", exclude_defaults=True),
        solution=solution and passing(prover, Problem.of(task), solution, name, note),
        tags={"source": "verina", "origin": name} | ({"family": kind[1]} if kind else {}),
    )


def _posed(text: str) -> tuple[LeanTask, str | None]:
    """The task, and the file's proof if it has one. The proof's lemmas stay out of the header."""
    marks = {(mark[1], mark[2]): mark.start() for mark in _MARK.finditer(text)}
    cuts = [marks.get(cut, -1) for cut in _CUTS]
    if min(cuts) < 0 or cuts != sorted(cuts):
        raise InputError("It lacks the `-- !benchmark` lines around `proof_aux` and `proof`.")
    header, lemmas, statement, proof = (
        _MARK.sub("", text[start:end]) for start, end in zip([0, *cuts], cuts, strict=False)
    )
    task = LeanTask(
        header=re.sub(r"\n\s*\n", "\n\n", header).strip() + "\n",
        formal_statement=open_statement(statement),
    )
    words = {token.text for token in tokens(proof)}
    known = words and "sorry" not in words
    return task, fenced(f"{lemmas.strip()}\n\n{statement.lstrip()}{proof}") if known else None


def _with_current_names(text: str) -> str:
    for token in reversed(list(tokens(text))):
        if token.text in _RENAMED:
            text = text[: token.start] + _RENAMED[token.text] + text[token.end :]
    return text


def _introduction(description: Path) -> str:
    """The description asks for a program, so the prompt must say that this is already done."""
    return (
        "The program below was written to this description. Prove that it meets its "
        f"specification.\n\n{read_text(description).strip()}"
    )
