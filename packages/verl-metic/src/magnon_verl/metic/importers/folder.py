"""C source files: each function that the prover can model is a task."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field, ValidationError, field_validator

from magnon_verl.core import BudgetExceeded, Importer, InputError, Settings, TaskError, TaskRow
from magnon_verl.core.files import read_text, source_files
from magnon_verl.metic.listing import as_response, gcc_solution
from magnon_verl.metic.prompts import prompt_for
from magnon_verl.metic.rewards import AsmReward, AsmSettings
from magnon_verl.metic.task import REWARD, AsmTask
from magnon_verl.metic.toolchain import COMPILER, BuildError, preprocess

if TYPE_CHECKING:
    from magnon_verl.metic.importers.units import Declaration, Unit
    from magnon_verl.metic.verifier import Verifier

_OPTIMISATIONS = ("-O2", "-O1", "-O0")


class CFolderOptions(Settings):
    """Options of the importer `c`."""

    buffer_length: int | None = Field(default=None, ge=1, le=4096)
    """The elements behind each pointer whose size is not declared. Unset, it is left out."""
    disjoint: bool = False
    """Take it that no buffers overlap."""
    include: tuple[Path, ...] = ()
    """More folders with headers. Those under the imported folder are searched already."""
    define: tuple[str, ...] = ()
    """Macros, each as `NAME` or `NAME=VALUE`."""
    syntax: Literal["att", "intel"] = "att"
    """The assembly syntax of the prompts and the solutions."""

    @field_validator("include", "define", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given


class CFolder(Importer[CFolderOptions]):
    """A .c file or a folder of C: each function is a task, and gcc's code its solution."""

    options_type = CFolderOptions

    def rows(
        self, path: Path, options: CFolderOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        path = path.resolve()
        root = path if path.is_dir() else path.parent
        ids: set[str] = set()
        found = 0
        for unit, function in _functions(path, options, note):
            found += 1
            file, name = function.file.relative_to(root).as_posix(), function.function
            assert name
            where = f"{file}:{function.line}: {name}"
            try:
                task = AsmTask(
                    source=unit.source_of(function), function=name, disjoint=options.disjoint
                )
                verifier = _verifier(task, options.buffer_length)
            except ValidationError:
                note(f"{where} is left out. Its name is unusual, or its source too long.")
                continue
            except TaskError as error:
                note(f"{where} is left out. {' '.join(str(error).split())[:400]}")
                continue
            task, solution = verifier.reference.task, _solution(verifier, options.syntax)
            if solution is None:
                note(f"{where} has no solution, since gcc's code for it is not proved in time.")
            id = f"{file}:{name}" if name in ids else name
            ids.add(id)
            yield TaskRow(
                id=id,
                reward=REWARD,
                prompt=prompt_for(task, options.syntax),
                task=task.model_dump(mode="json", exclude_defaults=True),
                solution=solution,
                # Copies of a function in several files usually keep its name.
                tags={"source": "c", "family": file, "origin": name},
            )
        note(f"{len(ids)} of {found} functions became tasks.")


def _functions(
    path: Path, options: CFolderOptions, note: Callable[[str], None]
) -> Iterator[tuple["Unit", "Declaration"]]:
    """Each function under the path once. A header is read alone if no .c file includes it."""
    from magnon_verl.metic.importers.units import Unit

    files = source_files(path, "*.c", "*.h")
    for folder in options.include:
        if not folder.is_dir():
            raise InputError(f"include names {folder}, which is not a folder.")
    own = [path, *(file.parent for file in files if file.suffix == ".h")]
    folders = [*(folder.resolve() for folder in options.include), *filter(Path.is_dir, own)]
    seen: set[tuple[Path, str | None]] = set()
    read: set[Path] = set()
    for file in files:
        if file in read:
            continue
        try:
            text = preprocess(read_text(file), file, folders, options.define)
        except (InputError, BuildError, BudgetExceeded) as error:
            note(f"{file} is left out. {' '.join(str(error).split())[:400]}")
            continue
        unit = Unit(text, COMPILER.prefix())
        for unparsed in unit.unparsed:
            note(f"{unparsed.file}:{unparsed.line}: cannot be read, so no function is taken there.")
        for declaration in unit.declarations:
            home = declaration.file
            read.add(home)
            if declaration.function and home.is_relative_to(path):
                if (home, declaration.function) not in seen:
                    yield unit, declaration
                seen.add((home, declaration.function))


def _verifier(task: AsmTask, buffer_length: int | None) -> "Verifier":
    """Raises `TaskError` for a function that is outside the model, or that asks for no work."""
    from magnon_verl.metic.mutations import trivial_answers
    from magnon_verl.metic.proof.signature import UnsizedPointer
    from magnon_verl.metic.verifier import Verifier

    try:
        verifier = Verifier(task, AsmSettings())
    except UnsizedPointer as error:
        if buffer_length is None:
            raise TaskError(
                f"The pointer `{error.name}` has no stated size. Declare it as `{error.name}[N]`, "
                "or import with buffer_length=N."
            ) from None
        buffers = task.buffers | {error.name: buffer_length}
        return _verifier(task.model_copy(update={"buffers": buffers}), buffer_length)
    for answer in trivial_answers(verifier.reference):
        if _passes(verifier, answer.response):
            raise TaskError(f"It is no more than {answer.description}.")
    return verifier


def _solution(verifier: "Verifier", syntax: str) -> str | None:
    """gcc's best code that the reward passes."""
    for level in _OPTIMISATIONS:
        solution = as_response(gcc_solution(verifier.reference.task.source, syntax, level))
        if _passes(verifier, solution):
            return solution
    return None


def _passes(verifier: "Verifier", response: str) -> bool:
    # With half the reward's budget, so that a solution still passes on a slower machine.
    return verifier.judge(response, AsmReward.default_budget.cpu_s / 2).status == "pass"
