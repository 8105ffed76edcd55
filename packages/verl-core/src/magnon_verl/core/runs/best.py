"""Reads a run's validations: which step was best, and whether they have stopped improving."""

from collections.abc import Collection, Sequence

from magnon_verl.core.runs.records import Validation


def best_step(history: Sequence[Validation], among: Collection[int]) -> int | None:
    """The one of these steps with the highest pass rate, and the latest of equals."""
    ranked = [(entry.pass_rate, entry.step) for entry in history if entry.step in among]
    return max(ranked)[1] if ranked else None


def since_improvement(history: Sequence[Validation], margin: float = 0) -> int:
    """How many validations have followed the last one that beat the best by over `margin`."""
    best, waited = -1.0, 0
    for entry in history:
        # Pass rates are fractions, so a gain of exactly the margin can come out a little above it.
        if entry.pass_rate > best + margin + 1e-12:
            best, waited = entry.pass_rate, 0
        else:
            waited += 1
    return waited


def has_stalled(history: Sequence[Validation], patience: int | None, margin: float) -> bool:
    """Whether a run with these `validation` settings ends here."""
    return patience is not None and since_improvement(history, margin) >= patience
