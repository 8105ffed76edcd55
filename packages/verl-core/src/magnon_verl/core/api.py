"""Scoring from Python."""

from collections.abc import Iterable, Mapping

from pydantic import JsonValue

from magnon_verl.core.bridges.samples import Row, score_rows
from magnon_verl.core.bridges.trl import Completion, TrlReward, trl_rows
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.backend import ScoringBackend
from magnon_verl.core.scoring.connect import connect

__all__ = ["Completion", "Row", "ScoringBackend", "TrlReward", "connect", "score", "trl_rows"]


def score(
    samples: Iterable[Row],
    *,
    router_url: str | None = None,
    workers: int | None = None,
    timeout_s: float | None = None,
    settings: Mapping[str, Mapping[str, JsonValue]] | None = None,
    cache: bool = True,
) -> list[Verdict]:
    """A verdict for each row, in order. A row without an `id` gets its position.

    Each call starts its own workers. To keep them warm between calls, use `connect`.
    """
    with connect(
        router_url, workers=workers, timeout_s=timeout_s, settings=settings, cache=cache
    ) as scorer:
        return score_rows(scorer, samples)
