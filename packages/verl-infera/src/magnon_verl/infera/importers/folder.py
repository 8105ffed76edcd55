"""Lean source files. Lean itself finds their theorems, and checks each proof as an answer."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from magnon_verl.core import BudgetExceeded, Importer, InputError, TaskError, TaskRow
from magnon_verl.core.files import read_text
from magnon_verl.infera.answers import fenced
from magnon_verl.infera.prompts import prompt_for
from magnon_verl.infera.source import open_statement, split_imports, tokens
from magnon_verl.infera.task import REWARD, LeanLocation, LeanSettings, LeanTask
from magnon_verl.infera.toolchain import is_project

if TYPE_CHECKING:
    from magnon_verl.infera.prover import Prover

_MEMORY_MB = 2**20


class FolderOptions(LeanLocation):
    """Options of the importer `lean`. `project` is by default the one that holds the files."""

    context_chars: int = Field(default=4000, ge=0)
    """How much of the text before a theorem its prompt shows. The checker always has all of it."""
    native_decide: bool = False
    axioms: tuple[str, ...] = ()


class LeanFolder(Importer[FolderOptions]):
    """A .lean file or a folder of them: each theorem is a task, and its proof the solution."""

    options_type = FolderOptions

    def rows(
        self, path: Path, options: FolderOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        from magnon_verl.infera.prover import Prover

        files = _lean_files(path)
        home = path.resolve()
        project = options.project or next(filter(is_project, (home, *home.parents)), None)
        settings = LeanSettings(project=project, toolchain=options.toolchain, checkers=1)
        taken: set[str] = set()
        with closing(Prover(settings, _MEMORY_MB)) as prover:
            for file in files:
                for row in _tasks_of(file, prover, options, note):
                    # Files that never import each other can use one name.
                    place = file.relative_to(path).as_posix()
                    id = f"{place}:{row.id}" if row.id in taken else row.id
                    taken.add(id)
                    yield row.model_copy(update={"id": id})
        if project:
            note(f"Score these tasks with --set infera.lean.project={project}")


def _lean_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"Cannot read {path}: there is no such file or folder.")
    return [
        file
        for file in sorted(path.rglob("*.lean"))
        if file.is_file()
        and file.name != "lakefile.lean"
        and not any(p.startswith(".") or p == "lake-packages" for p in file.relative_to(path).parts)
    ]


def _tasks_of(
    file: Path, prover: "Prover", options: FolderOptions, note: Callable[[str], None]
) -> Iterator[TaskRow]:
    from magnon_verl.infera.checker import CheckerDied, Problem

    modules, text = split_imports(read_text(file))
    if not next(tokens(text), None):
        return
    try:
        outline = prover.checker(modules).outline(text)
    except (TaskError, CheckerDied) as error:
        note(f"{file}: left out. {error}")
        return
    for remark in outline.notes:
        note(f"{file}:{remark.line}: {remark.text.strip()[:300]}")
    imports = "".join(f"{name}\n" if name == "prelude" else f"import {name}\n" for name in modules)
    source = text.encode()
    for span in outline.theorems:
        before = source[: span.start].decode()
        task = LeanTask(
            header=f"{imports}\n{before.strip()}".strip() + "\n",
            formal_statement=open_statement(source[span.start : span.proof].decode()),
            native_decide=options.native_decide,
            axioms=options.axioms,
        )
        where = f"{file}:{len(before.splitlines()) + 1}: {span.name}"
        problem = Problem.of(task)
        try:
            prover.select(problem)
        except TaskError as error:
            note(f"{where} is left out. {error}")
            continue
        solution = fenced(source[span.start : span.stop].decode())
        try:
            verdict = prover.score(problem, solution)
            fault = None if verdict.status == "pass" else verdict.feedback
        except BudgetExceeded as error:
            fault = str(error)
        if fault:
            note(f"{where} has no solution, since its proof does not pass. {fault[:300]}")
        yield TaskRow(
            id=span.name,
            reward=REWARD,
            prompt=prompt_for(task, context_chars=options.context_chars),
            task=task.model_dump(mode="json", exclude_defaults=True),
            solution=None if fault else solution,
        )
