"""Lean source files. Lean itself finds their theorems, and checks each proof as an answer."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from magnon_verl.core import Importer, TaskError, TaskRow
from magnon_verl.core.files import read_text, source_files
from magnon_verl.infera.answers import fenced
from magnon_verl.infera.importers.checking import open_prover, passing
from magnon_verl.infera.prompts import prompt_for
from magnon_verl.infera.source import open_statement, split_imports, tokens
from magnon_verl.infera.task import REWARD, LeanLocation, LeanTask
from magnon_verl.infera.toolchain import is_project

if TYPE_CHECKING:
    from magnon_verl.infera.checker import Span
    from magnon_verl.infera.prover import Prover


class FolderOptions(LeanLocation):
    """Options of the importer `lean`. `project` is by default the one that holds the files."""

    context_chars: int = Field(default=4000, ge=0)
    """How much of the text before a theorem its prompt shows. The checker always has all of it."""
    native_decide: bool = False
    """Whether proofs may trust Lean's compiler."""
    axioms: tuple[str, ...] = ()
    """Axioms that proofs may use besides the three standard ones."""


class LeanFolder(Importer[FolderOptions]):
    """A .lean file or a folder of them: each theorem is a task, and its proof the solution."""

    options_type = FolderOptions

    def rows(
        self, path: Path, options: FolderOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        files = _lean_files(path)
        home = path.resolve()
        project = options.project or next(filter(is_project, (home, *home.parents)), None)
        taken: set[str] = set()
        with open_prover(project, options.toolchain, note) as prover:
            for file in files:
                for row in _tasks_of(file, prover, options, note):
                    # Files that never import each other can use one name.
                    place = file.relative_to(path).as_posix()
                    id = f"{place}:{row.id}" if row.id in taken else row.id
                    taken.add(id)
                    yield row.model_copy(
                        update={"id": id, "tags": {"source": "lean", "origin": id}}
                    )


def _lean_files(path: Path) -> list[Path]:
    return [
        file
        for file in source_files(path, "*.lean")
        if file == path
        or {"lakefile.lean", "lake-packages"}.isdisjoint(file.relative_to(path).parts)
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
        line = before.count("\n") + 1
        name, statement = _named(span, source, line)
        task = LeanTask(
            header=f"{imports}\n{before.strip()}".strip() + "\n",
            formal_statement=open_statement(statement),
            native_decide=options.native_decide,
            axioms=options.axioms,
        )
        where = f"{file}:{line}: {name}"
        problem = Problem.of(task)
        try:
            prover.select(problem)
        except TaskError as error:
            note(f"{where} is left out. {error}")
            continue
        solution = fenced(statement + source[span.proof : span.stop].decode())
        yield TaskRow(
            id=name,
            reward=REWARD,
            prompt=prompt_for(task, context_chars=options.context_chars),
            task=task.model_dump(mode="json", exclude_defaults=True),
            solution=passing(prover, problem, solution, where, note),
        )


def _named(span: "Span", source: bytes, line: int) -> tuple[str, str]:
    """A theorem's full name, and its text up to the proof. An `example` is named by its line."""
    if span.keyword is None:
        return span.name, source[span.start : span.proof].decode()
    before = source[span.start : span.keyword].decode()
    after = source[span.keyword : span.proof].decode().removeprefix("example")
    own = f"example_{line}"
    return f"{span.name}.{own}".lstrip("."), f"{before}theorem {own}{after}"
