"""Judges answers with a bounded pool of warm checkers."""

import signal
from collections import OrderedDict
from functools import cached_property

from magnon_verl.core import InfrastructureError, TaskError, Verdict
from magnon_verl.core.native import unmetered
from magnon_verl.infera import toolchain
from magnon_verl.infera.answers import Answer, read_answer
from magnon_verl.infera.checker import Checker, CheckerDied, Problem
from magnon_verl.infera.task import LeanSettings

_PYTHON_MB = 200


class Prover:
    """Keeps a checker for each recent set of imports, within `memory_mb` in all."""

    def __init__(self, settings: LeanSettings, memory_mb: int) -> None:
        self._settings = settings
        self._memory_mb = memory_mb
        self._checkers: OrderedDict[tuple[str, ...], Checker] = OrderedDict()

    @cached_property
    def _lean(self) -> toolchain.Installation:
        return toolchain.install(self._settings)

    def checker(self, imports: tuple[str, ...]) -> Checker:
        """A sound checker with these imports loaded."""
        known = self._checkers.get(imports)
        if known and not known.fit_for_use(self._settings.proof_memory_mb / 2):
            self._checkers.pop(imports).close()
        if imports not in self._checkers:
            while len(self._checkers) >= self._settings.checkers:
                self._drop_oldest()
            try:
                self._checkers[imports] = Checker(self._lean, imports)
            except CheckerDied as error:
                raise InfrastructureError(f"{error} It was importing the header.") from None
        self._checkers.move_to_end(imports)
        return self._checkers[imports]

    def select(self, problem: Problem) -> Checker:
        """A checker that is ready for answers to this problem. Raises `TaskError`."""
        checker = self.checker(problem.imports)
        try:
            checker.select(problem)
        except CheckerDied as error:
            raise InfrastructureError(f"{error} It was compiling the task.") from None
        self._make_room()
        if (size := checker.memory_mb()) > self._memory_mb - _PYTHON_MB:
            self._drop_oldest()
            raise InfrastructureError(
                f"The header alone takes {size:.0f} MiB, and the budget is {self._memory_mb}. "
                "Raise infera.lean.memory_mb.",
                "header_too_large",
            )
        return checker

    def score(self, problem: Problem, response: str) -> Verdict:
        """The verdict of the answer's best reading."""
        answer = read_answer(response, problem.header, problem.statement)
        if answer is None:
            return Verdict.fail("no_answer", "Give the proof in a ```lean4 code block.")
        verdicts = []
        for text in answer.readings:
            verdicts.append(self._judge(problem, text))
            if verdicts[-1].status == "pass":
                return verdicts[-1]
        if answer.as_term and all(verdict.reason == "syntax_error" for verdict in verdicts):
            as_term = self._judge(problem, answer.as_term)
            if as_term.status == "pass":
                return as_term
        parsed = [verdict for verdict in verdicts if verdict.reason != "syntax_error"]
        return _with_import_hint((parsed or verdicts)[0], answer, problem)

    def close(self) -> None:
        """End every checker."""
        while self._checkers:
            self._drop_oldest()

    def _judge(self, problem: Problem, text: str, retry: bool = True) -> Verdict:
        try:
            with unmetered():
                try:
                    checker = self.select(problem)
                except TaskError as error:
                    raise InfrastructureError(str(error), error.reason) from None
                # The answer asks for this, so nothing that goes wrong in it may become an `error`.
                checker.index_for(text)
                self._make_room()
            reply = checker.judge(text, self._settings.proof_memory_mb)
        except CheckerDied as error:
            if retry and error.status == 128 + signal.SIGKILL:  # sent from outside
                return self._judge(problem, text, retry=False)
            return Verdict.fail(
                "verifier_crash",
                "The proof crashed Lean: it may nest too deeply, or compute too large a number.",
            )
        if reply.reason:
            return Verdict.fail(reply.reason, reply.explain(text))
        return Verdict.passed(details={"axioms": list(reply.axioms)})

    def _make_room(self) -> None:
        """Idle checkers count against the worker's memory, and must not cost an answer its own."""
        room = self._memory_mb - _PYTHON_MB - self._settings.proof_memory_mb
        while len(self._checkers) > 1 and room < sum(
            checker.memory_mb() for checker in self._checkers.values()
        ):
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        self._checkers.popitem(last=False)[1].close()


def _with_import_hint(verdict: Verdict, answer: Answer, problem: Problem) -> Verdict:
    extra = [name for name in answer.imports if name not in problem.imports]
    if not extra or verdict.reason not in ("syntax_error", "compile_error"):
        return verdict
    hint = f"Only the task's imports are loaded, so `import {extra[0][:80]}` had no effect."
    return Verdict.fail(verdict.reason, f"{verdict.feedback}\n\n{hint}")
