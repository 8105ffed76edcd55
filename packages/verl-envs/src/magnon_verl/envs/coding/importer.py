"""The importer `code-problems`: contest problems as TACO, APPS, CodeContests and LiveCodeBench
store them."""

import base64
import json
import pickletools
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, JsonValue

from magnon_verl.core import Importer, InputError, Settings, TaskRow
from magnon_verl.core.files import read_records
from magnon_verl.envs.coding.task import MAX_STREAM_CHARS, CodeTask

_PYTHON_3 = 3  # CodeContests' number for the language
_MOST_UNPACKED_BYTES = 2**29
_REAL_NUMBER = re.compile(r"(?<!\S)-?\d+\.\d+(?!\S)")


def _decoded(cell: Any) -> Any:
    """A column may hold JSON as text. LiveCodeBench also pickles, zips and encodes that text."""
    if not isinstance(cell, str):
        return cell
    if cell.lstrip()[:1] in ("", "[", "{"):
        return json.loads(cell) if cell.strip() else None
    try:
        pickled = zlib.decompressobj().decompress(base64.b64decode(cell), _MOST_UNPACKED_BYTES)
    except zlib.error:
        raise ValueError("is neither JSON nor zipped") from None
    # Listing a pickle's instructions runs none of them.
    texts = [value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str)]
    if len(texts) != 1:
        raise ValueError("holds something other than one text")
    return json.loads(texts[0])


_Decoded = BeforeValidator(_decoded)


class _Columns(BaseModel, defer_build=True):
    inputs: list[JsonValue] = Field(validation_alias=AliasChoices("inputs", "input"))
    outputs: list[JsonValue] = Field(validation_alias=AliasChoices("outputs", "output"))
    fn_name: str | None = None


class _Case(BaseModel, defer_build=True):
    input: str
    output: str


class _Solutions(BaseModel, defer_build=True):
    language: list[int]
    solution: list[str]


class _Problem(BaseModel, coerce_numbers_to_str=True, defer_build=True):
    id: str | None = Field(None, validation_alias=AliasChoices("question_id", "problem_id", "id"))
    statement: str = Field(
        pattern=r"\S", validation_alias=AliasChoices("question_content", "question", "description")
    )
    starter_code: str | None = None
    difficulty: str | None = None
    input_output: Annotated[_Columns | None, _Decoded] = None
    public_tests: Annotated[_Columns | None, _Decoded] = None
    private_tests: Annotated[_Columns | None, _Decoded] = None
    generated_tests: Annotated[_Columns | None, _Decoded] = None
    public_test_cases: Annotated[list[_Case] | None, _Decoded] = None
    private_test_cases: Annotated[list[_Case] | None, _Decoded] = None
    metadata: Annotated[dict[str, JsonValue] | None, _Decoded] = None
    solutions: Annotated[list[str] | _Solutions | None, _Decoded] = None

    def cases(self) -> list[tuple[str, str]]:
        """Each test's input and output, the hidden ones first."""
        listed = [*(self.private_test_cases or ()), *(self.public_test_cases or ())]
        pairs = [(case.input, case.output) for case in listed]
        tables = (self.input_output, self.private_tests, self.generated_tests, self.public_tests)
        for table in filter(None, tables):
            pairs += zip(map(_text, table.inputs), map(_text, table.outputs), strict=True)
        return pairs

    def solution(self) -> str | None:
        """The first one in Python."""
        found = self.solutions or []
        if isinstance(found, _Solutions):
            pairs = zip(found.language, found.solution, strict=False)
            found = [source for language, source in pairs if language == _PYTHON_3]
        return f"```python\n{found[0].strip()}\n```" if found else None


class ProblemOptions(Settings):
    """How much of each problem to keep."""

    max_tests: int = Field(default=30, ge=1)
    """The most tests to keep of one problem. They share one CPU budget."""
    tolerance: float = Field(default=1e-6, ge=0, lt=1)
    """The error allowed in a problem whose outputs hold real numbers."""


class ProblemImporter(Importer[ProblemOptions]):
    """The rows of TACO, APPS, CodeContests or LiveCodeBench, as `envs.code` tasks."""

    options_type = ProblemOptions

    def rows(
        self, path: Path, options: ProblemOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        left_out: Counter[str] = Counter()
        for number, record in enumerate(read_records(path)):
            problem = record.parse(_Problem)
            if problem.input_output and problem.input_output.fn_name:
                left_out["they call a function, whose results the format does not state"] += 1
                continue
            try:
                task = _task(problem, options)
            except ValueError as error:
                raise InputError(f"{record.where}: its tests cannot be read: {error}") from None
            if not task["tests"]:
                left_out["they have no tests, or only ones that are too large"] += 1
                continue
            record.parse(CodeTask, task)
            yield TaskRow(
                id=problem.id or f"{path.stem}-{number}",
                reward="envs.code",
                prompt=_prompt(problem, is_function="entry_point" in task),
                task=task,
                solution=problem.solution(),
                tags={"difficulty": problem.difficulty} if problem.difficulty else {},
            )
        for reason, count in left_out.items():
            note(f"Left out {count} problems: {reason}.")


def _task(problem: _Problem, options: ProblemOptions) -> dict[str, Any]:
    cases = [case for case in problem.cases() if max(map(len, case)) <= MAX_STREAM_CHARS]
    cases = list(dict.fromkeys(cases))[: options.max_tests]
    task: dict[str, Any] = {
        "tests": [{"stdin": given, "stdout": wanted} for given, wanted in cases]
    }
    if name := (problem.metadata or {}).get("func_name"):
        task["entry_point"] = name
        task["tests"] = [
            {
                "args": list(map(json.loads, given.strip().split("\n"))),
                "expected": json.loads(wanted),
            }
            for given, wanted in cases
        ]
    if any(_REAL_NUMBER.search(wanted) for _, wanted in cases):
        task["tolerance"] = options.tolerance
    return task


def _prompt(problem: _Problem, *, is_function: bool) -> str:
    request = "Write a program that reads standard input and prints the answer."
    if is_function:
        request = f"Complete this code.\n\n```python\n{(problem.starter_code or '').strip()}\n```\n"
    return f"{problem.statement.strip()}\n\n{request}\nGive all of it in a Python code block."


def _text(stream: JsonValue) -> str:
    """Some rows hold a list of lines."""
    return "\n".join(map(str, stream)) if isinstance(stream, list) else str(stream)
