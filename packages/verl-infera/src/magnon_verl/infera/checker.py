"""One sandboxed Lean process with one set of imports loaded. It runs `lean/InferaMain.lean`."""

import json
import os
import re
import secrets
import select
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel, JsonValue

from magnon_verl.core import BudgetExceeded, MagnonError, TaskError
from magnon_verl.core.native import kernel, sandbox
from magnon_verl.infera.source import declaration_start, open_statement, split_imports, tokens
from magnon_verl.infera.task import LeanTask
from magnon_verl.infera.toolchain import Installation

_STANDARD_AXIOMS = ("propext", "Classical.choice", "Quot.sound")
_POLL_S = 0.05
_MAX_REPLY_BYTES = 2**26
# These tactics index every imported lemma when they are first used, at a cost of many proofs.
_INDEXES = {
    "exact?": re.compile(r"exact\?|apply\?|try\?|\bhint\b|\bobserve\b"),
    "rw?": re.compile(r"rw\?"),
}


class CheckerDied(MagnonError):
    """The process ended in mid-request."""

    def __init__(self, status: int) -> None:
        super().__init__(f"Lean ended with status {status}.")
        self.status = status


class Note(BaseModel):
    """What Lean says of a line of the text or, with line 0, of the whole."""

    line: int
    text: str


class Span(BaseModel):
    """A theorem's place in a file, in bytes."""

    name: str
    start: int
    proof: int
    stop: int
    keyword: int | None = None
    """For an `example`, where that word stands. Its `name` is then that of its namespace."""


class Reply(BaseModel):
    """The outcome of a request. A refusal has a `reason`."""

    reason: str | None = None
    notes: tuple[Note, ...] = ()
    axioms: tuple[str, ...] = ()
    theorems: tuple[Span, ...] = ()
    spent: bool
    """Whether an answer's own code has run in the process, which must then not be used again."""

    def explain(self, source: str) -> str:
        """The notes, each under the line of `source` that it is about."""
        lines = source.split("\n")
        room = 1500 // max(len(self.notes), 1)
        parts = []
        for note in self.notes:
            quoted = lines[note.line - 1].strip() if 0 < note.line <= len(lines) else ""
            place = f"At `{_shortened(quoted, 120)}`: " if quoted else ""
            parts.append(place + _shortened(note.text.strip(), room))
        return "\n\n".join(parts)


@dataclass(frozen=True)
class Problem:
    """A task in the pieces that a checker loads one after another."""

    imports: tuple[str, ...]
    header: str
    statement: str
    axioms: tuple[str, ...] = ()
    native: bool = False

    @classmethod
    def of(cls, task: LeanTask) -> Self:
        """Split a task. Imports may stand at the top of either of its texts."""
        imports, header = split_imports(task.header.replace("\r\n", "\n"))
        more, statement = split_imports(task.formal_statement.replace("\r\n", "\n"))
        # A docstring or an `open ... in` at the header's end belongs to the theorem.
        start = declaration_start(header)
        if start < len(header):
            header, statement = header[:start], f"{header[start:].rstrip()}\n{statement.lstrip()}"
        return cls(
            tuple(dict.fromkeys(imports + more)),
            header.strip() + "\n" if next(tokens(header), None) else "",
            open_statement(statement),
            task.axioms,
            task.native_decide,
        )


class Checker:
    """Starts Lean and imports the modules. Raises `TaskError` if they cannot be imported."""

    def __init__(self, lean: Installation, imports: tuple[str, ...]) -> None:
        self._problem: Problem | None = None
        self._indexed: set[str] = set()
        self._spent = False
        self._idle_mb: float | None = None
        with ExitStack() as stack:
            self._process = stack.enter_context(
                sandbox.spawn(
                    [lean.checker, lean.prefix],
                    cwd=stack.enter_context(sandbox.scratch()),
                    read=[lean.checker, lean.prefix, *lean.libraries],
                    env={
                        "LEAN_PATH": os.pathsep.join(map(str, lean.libraries)),
                        "LEAN_NUM_THREADS": "2",
                        "PATH": str(lean.prefix / "bin"),
                    },
                )
            )
            text = "\n".join(name if name == "prelude" else f"import {name}" for name in imports)
            if (reply := self._ask("import", text)).reason:
                raise TaskError(_import_advice(lean, imports, reply), "import_error")
            self._cleanup = stack.pop_all()
        self._settled_mb = self.memory_mb()

    def memory_mb(self) -> float:
        """Its resident memory, which is read once between requests."""
        if self._idle_mb is None:
            self._idle_mb = self._process.usage().memory_mb
        return self._idle_mb

    def fit_for_use(self, growth_mb: float) -> bool:
        """Whether it is alive, untouched by answers' code, and has grown by less than this."""
        alive = self._process.alive() and not self._spent
        return alive and self.memory_mb() - self._settled_mb < growth_mb

    def index_for(self, answer: str) -> None:
        """Build the lemma indexes that this answer may search. The selected problem stays."""
        problem = self._problem
        assert problem
        for tactic, pattern in _INDEXES.items():
            if tactic not in self._indexed and pattern.search(answer):
                self._build_index(problem.imports, tactic)
        self.select(problem)

    def select(self, problem: Problem) -> None:
        """Get ready to judge answers to this problem. Raises `TaskError` if it is broken."""
        if problem == self._problem:
            return
        self._problem = None
        if (reply := self._ask("header", problem.header)).reason:
            raise TaskError(f"The header does not compile. {reply.explain(problem.header)}")
        allowed: JsonValue = {
            "axioms": [*_STANDARD_AXIOMS, *problem.axioms],
            "native": problem.native,
        }
        if (reply := self._ask("state", problem.statement, allowed=allowed)).reason:
            raise TaskError(f"The statement is not usable. {reply.explain(problem.statement)}")
        self._problem = problem

    def judge(self, answer: str, memory_mb: float | None = None) -> Reply:
        """Check Lean text against the selected problem, within this much more memory."""
        return self._ask("judge", answer, memory_mb=memory_mb)

    def outline(self, source: str) -> Reply:
        """The theorems of a trusted file, given without its imports."""
        return self._ask("outline", source)

    def close(self) -> None:
        """End the process."""
        self._cleanup.close()

    def _build_index(self, imports: tuple[str, ...], tactic: str) -> None:
        self._indexed.add(tactic)
        before = self.memory_mb()
        statement = "theorem infera_index (a b : Nat) : a + b = b + a := by"
        with suppress(TaskError):  # after `prelude`, even this statement may make no sense
            self.select(Problem(imports, "", statement))
            self.judge(f"{statement} {tactic}")
        self._settled_mb += self.memory_mb() - before

    def _ask(
        self, op: str, text: str, *, allowed: JsonValue = None, memory_mb: float | None = None
    ) -> Reply:
        assert self._process.stdin
        tag = secrets.token_hex(16)
        request = {"op": op, "tag": tag, "text": text, "allowed": allowed}
        ceiling = self.memory_mb() + memory_mb if memory_mb else None
        self._idle_mb = None
        unsent = memoryview(
            json.dumps(request, ensure_ascii=False).encode(errors="replace") + b"\n"
        )
        try:
            while unsent:
                unsent = unsent[os.write(self._process.stdin.fileno(), unsent) :]
        except BrokenPipeError:
            raise CheckerDied(self._process.kill()) from None
        reply = Reply.model_validate_json(self._receive(tag.encode(), ceiling))
        self._spent |= reply.spent
        return reply

    def _receive(self, tag: bytes, ceiling_mb: float | None) -> bytes:
        assert self._process.stdout
        poller = select.poll()
        poller.register(self._process.stdout, select.POLLIN)
        received = bytearray()
        while True:
            if poller.poll(_POLL_S * 1000):
                if not (chunk := os.read(self._process.stdout.fileno(), 2**16)):
                    raise CheckerDied(self._exit_status())
                received += chunk
                if chunk.endswith(b"\n") and (start := received.find(tag)) >= 0:
                    return bytes(received[start + len(tag) :].partition(b"\n")[0])
            if len(received) > _MAX_REPLY_BYTES:
                self._process.kill()
                raise BudgetExceeded("Checking it printed too much.", "output_limit")
            if ceiling_mb and self._process.usage().memory_mb > ceiling_mb:
                self._process.kill()
                raise BudgetExceeded("Checking it took too much memory.", "memory_limit")

    def _exit_status(self) -> int:
        # The pipe closes a moment before the process ends; killing it then would hide the cause.
        ended = kernel.open_process(self._process.pid)
        try:
            poller = select.poll()
            poller.register(ended, select.POLLIN)
            poller.poll(5000)
        finally:
            os.close(ended)
        return self._process.kill()


def _import_advice(lean: Installation, imports: tuple[str, ...], reply: Reply) -> str:
    cause = reply.notes[0].text.strip().partition("\n")[0]
    advice = (
        f"Run `lake build` in {lean.project}, and check that the project has or requires them."
        if lean.project
        else "Mathlib and other libraries come from a Lake project of your own: run `lake build` "
        "there, then point at it with `--set infera.lean.project=PATH` or, in a recipe, "
        "`reward_config.infera.lean.project`."
    )
    return f"Cannot import {_shortened(', '.join(imports), 300)}: {cause}. {advice}"


def _shortened(text: str, room: int) -> str:
    """Both ends are kept, since a goal's last line is what is left to prove."""
    return text if len(text) <= room else f"{text[: room // 2]} ... {text[-room // 2 :]}"
