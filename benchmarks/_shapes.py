"""What the benchmarks of the Lean and the assembly generators share."""

from pathlib import Path

from magnon_verl.core.data.generate import split_of

HEADER = ("level", "shapes", "test shapes seen in training", "best fixed answer")


def page_of(package: str) -> Path:
    return Path(__file__).resolve().parents[1] / f"packages/verl-{package}/README.md"


def shape_cells(drawn: set[tuple[str, str]]) -> tuple[str, str]:
    """The number of shapes and the share that both splits have, from (origin, shape) pairs."""
    train, test = (
        {shape for origin, shape in drawn if split_of(origin) == side} for side in ("train", "test")
    )
    return f"{len(train | test):,}", f"{len(train & test) / len(test):.0%}"
