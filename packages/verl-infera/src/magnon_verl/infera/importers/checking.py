"""What the importers that run Lean share."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from magnon_verl.core import BudgetExceeded
from magnon_verl.infera.task import LeanSettings

if TYPE_CHECKING:
    from magnon_verl.infera.checker import Problem
    from magnon_verl.infera.prover import Prover

_MEMORY_MB = 2**20


@contextmanager
def open_prover(
    project: Path | None, toolchain: Path | None, note: Callable[[str], None]
) -> Iterator["Prover"]:
    """A prover for the user's own sources. Afterwards, says how to score what it has checked."""
    from magnon_verl.infera.prover import Prover

    settings = LeanSettings(project=project, toolchain=toolchain, checkers=1)
    with closing(Prover(settings, _MEMORY_MB)) as prover:
        yield prover
    if project:
        note(f"Score these tasks with --set infera.lean.project={project}")


def passing(
    prover: "Prover", problem: "Problem", solution: str, where: str, note: Callable[[str], None]
) -> str | None:
    """The solution if it passes as an answer. If not, `note` is told why."""
    try:
        verdict = prover.score(problem, solution)
        if verdict.status == "pass":
            return solution
        fault = verdict.feedback
    except BudgetExceeded as error:
        fault = str(error)
    note(f"{where} has no solution, since its proof does not pass. {fault[:300]}")
    return None
