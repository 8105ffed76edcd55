"""Makes samples of what other programs hand over."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from magnon_verl.core.machinery.readers import Record
from magnon_verl.core.machinery.readers.rows import row_fields
from magnon_verl.core.protocol.errors import InputError, explain
from magnon_verl.core.protocol.rows import Sample, TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.backend import ScoringBackend
from magnon_verl.core.scoring.scorer import checked

Row = Sample | Mapping[str, Any]


def score_rows(scorer: ScoringBackend, rows: Iterable[Row]) -> list[Verdict]:
    """A verdict for each row, in order. A row without an `id` gets its position."""
    samples = ((f"Sample {place}", as_sample(row, place)) for place, row in enumerate(rows))
    return list(scorer.score_all(checked(samples, scorer)))


def as_sample(row: Row, place: int) -> Sample:
    """A row in any layout that `score` reads. `place` is its default id, and names it in errors."""
    if isinstance(row, Sample):
        return row
    fields = row_fields(Record(f"Sample {place}", dict(row)), place)
    try:
        return Sample.model_validate({"id": place, **fields})
    except ValidationError as error:
        raise InputError(f"Sample {place}: {explain(error)}") from None


def packed(row: TaskRow) -> str:
    """What scoring needs of a row, as JSON text, which other programs carry along unchanged."""
    needed = {"id", "reward", "env", "task"} | ({"prompt"} if row.env else set())
    return row.model_dump_json(include=needed, exclude_none=True)


def with_reasoning(text: str | None, reasoning: str | None) -> str:
    """A reply as the model wrote it, where a server has taken the reasoning out."""
    return f"<think>{reasoning}</think>\n{text or ''}" if reasoning else text or ""
