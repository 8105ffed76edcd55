"""The importers `gsm8k` and `humaneval`."""

import ast
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from magnon_verl.core import Importer, InputError, Settings, TaskRow
from magnon_verl.core.files import read_records
from magnon_verl.envs.coding.task import CodeTask

_FINAL = re.compile(r"(?:####|^A:)[ \t]*(\S.*)", re.M)
_GROUPED = re.compile(r"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_CALCULATION = re.compile(r"<<[^<>]*>>")


class _Problem(BaseModel, coerce_numbers_to_str=True, defer_build=True):
    question: str = Field(pattern=r"\S")
    answer: str = Field(validation_alias=AliasChoices("answer", "ground_truth"))


class _Function(BaseModel, coerce_numbers_to_str=True, defer_build=True):
    task_id: str = Field(min_length=1)
    prompt: str = Field(pattern=r"\S")
    entry_point: str
    test: str
    canonical_solution: str | None = None


class Gsm8kImporter(Importer[Settings]):
    """GSM8K's `question` and `answer` rows, from a file or the hub, as `envs.math` tasks."""

    def rows(self, path: Path, options: Settings, note: Callable[[str], None]) -> Iterator[TaskRow]:
        path = _file(path, "test.*", note)
        # The problems have no names, so their split and place serve.
        split = "train" if "train" in path.name else "test" if "test" in path.name else "row"
        for number, record in enumerate(read_records(path)):
            problem = record.parse(_Problem)
            working = _CALCULATION.sub("", problem.answer)
            if not (finals := list(_FINAL.finditer(working))):
                raise InputError(f"{record.where}: answer: it does not end in `#### NUMBER`.")
            answer, working = finals[-1][1].strip(), working[: finals[-1].start()]
            yield TaskRow(
                id=f"gsm8k-{split}-{number}",
                reward="envs.math",
                prompt=f"{problem.question.strip()}\nPut the final answer inside \\boxed{{}}.",
                task={"answer": answer.replace(",", "") if _GROUPED.fullmatch(answer) else answer},
                solution=f"{working}The answer is \\boxed{{{answer}}}.",
            )


class HumanEvalImporter(Importer[Settings]):
    """HumanEval's rows, from a file or the hub, as `envs.code` tasks."""

    def rows(self, path: Path, options: Settings, note: Callable[[str], None]) -> Iterator[TaskRow]:
        for record in read_records(_file(path, "HumanEval*", note)):
            found = record.parse(_Function)
            stub = _complete(found.prompt)
            # The tests call the prompt's helpers, and must not get the answer's versions of them.
            task = {"entry_point": found.entry_point, "preamble": stub, "check": stub + found.test}
            record.parse(CodeTask, task)
            whole = found.canonical_solution and (found.prompt + found.canonical_solution).strip()
            _require_python(record.where, prompt=stub, test=found.test, canonical_solution=whole)
            yield TaskRow(
                id=found.task_id,
                reward="envs.code",
                prompt="Complete this function. Give all of it in a Python code block.\n\n"
                f"```python\n{found.prompt.strip()}\n```",
                task=dict(task),
                solution=f"```python\n{whole}\n```" if whole else None,
            )


def _require_python(where: str, **sources: str | None) -> None:
    for field, source in sources.items():
        try:
            ast.parse(source or "")
        except (SyntaxError, ValueError) as error:
            raise InputError(f"{where}: {field}: not Python ({error}).") from None


def _complete(prompt: str) -> str:
    """A signature without a docstring is no program yet."""
    stub = prompt.rstrip()
    return f"{stub}\n    pass\n" if stub.endswith(":") else f"{stub}\n"


def _file(path: Path, pattern: str, note: Callable[[str], None]) -> Path:
    if not path.is_dir():
        return path
    if len(files := sorted(path.glob(pattern))) != 1:
        raise InputError(f"{path} does not hold exactly one {pattern}. Name the file to import.")
    note(f"Reading {files[0]}.")
    return files[0]
