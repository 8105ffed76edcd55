"""Preference pairs as text: read from a file, or made from a run's reward history."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from magnon_verl.core.machinery.readers import Record, read_records, read_tasks
from magnon_verl.core.machinery.readers.cells import messages_or_text, structured
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Message, Response, TaskRow
from magnon_verl.core.runs import RunDirectory

log = logging.getLogger(__name__)

PAIR_FORMAT = 1
PAIRS_PER_TASK = 4

_TEXTS = ("prompt", "chosen", "rejected")
_FORM = ("prompt", "prefill", "stop", "suffix")


class Preference(BaseModel):
    """A line of a pairs file. As in a task row, an answer includes its prefill and suffix."""

    model_config = ConfigDict(frozen=True, extra="ignore", coerce_numbers_to_str=True)

    prompt: str | tuple[Message, ...] = Field(min_length=1)
    chosen: Response
    rejected: Response
    prefill: str | None = None
    stop: str | tuple[str, ...] | None = None
    suffix: str | None = None
    format_version: int = Field(default=PAIR_FORMAT, ge=1, le=PAIR_FORMAT)

    @model_validator(mode="after")
    def _has_two_texts(self) -> Self:
        if not (isinstance(self.chosen, str) and isinstance(self.rejected, str)):
            raise ValueError("chosen and rejected must each be one answer")
        if not self.chosen.strip():
            raise ValueError("chosen: is empty")
        return self

    @property
    def row(self) -> TaskRow:
        """The prompt and the form of its answers, as a task."""
        form = {name: getattr(self, name) for name in _FORM}
        return TaskRow(id="pair", reward="format", **form)


def read_preferences(source: str | Path) -> list[Preference]:
    """The pairs in a table, or those that the history in a run directory gives."""
    path = Path(source).expanduser()
    if path.is_dir():
        return _from_history(RunDirectory(path))
    pairs, ties = [], []
    for record in read_records(path if str(source).startswith("~") else source):
        pair = record.parse(Preference, _fields(record))
        if pair.chosen == pair.rejected:
            ties.append(record.where)
        else:
            pairs.append(pair)
    if not pairs:
        raise InputError(f"{source} holds no pair of different answers.")
    if ties:
        log.warning("Left out %d pairs of equal answers, the first at %s.", len(ties), ties[0])
    return pairs


def _fields(record: Record) -> dict[str, Any]:
    fields = record.named(Preference.model_fields)
    if record.columnar:
        fields = {k: v for k, v in fields.items() if v not in (None, "") or k == "rejected"}
        fields |= {k: messages_or_text(fields[k]) for k in _TEXTS if k in fields}
        fields["stop"] = structured(fields.get("stop"))
    contexts = []
    for key in ("chosen", "rejected"):
        chat = fields.get(key)
        if isinstance(chat, list) and chat and isinstance(chat[-1], dict):
            if chat[-1].get("role") != "assistant":
                raise InputError(f"{record.where}: {key}: must end with the assistant's answer.")
            contexts.append(chat[:-1])
            fields[key] = chat[-1].get("content")
    if any(contexts):
        # Whole chats, which hold the prompt themselves.
        if len(contexts) < 2 or contexts[0] != contexts[1]:
            raise InputError(f"{record.where}: chosen and rejected differ before the last answer.")
        fields["prompt"] = contexts[0]
    return fields


def _from_history(run: RunDirectory) -> list[Preference]:
    run.info()
    rows = {row.id: row for _, row in read_tasks(run.data_folder / "train.jsonl")}
    answers: dict[tuple[str, bool], dict[str, None]] = defaultdict(dict)
    for sample in run.samples():
        whole = sample.status != "error" and sample.finish_reason == "stop"
        if whole and isinstance(sample.response, str):
            latest = answers[sample.task_id, sample.status == "pass"]
            latest.pop(sample.response, None)
            latest[sample.response] = None
            if len(latest) > PAIRS_PER_TASK:
                del latest[next(iter(latest))]
    pairs = [
        pair
        for name, row in rows.items()
        for pair in _paired(row, list(answers[name, True]), list(answers[name, False]))
    ]
    if not pairs:
        raise InputError(
            f"{run.path} gives no pairs: no single-turn task there has both an answer that passed "
            "and one that failed."
        )
    return pairs


def _paired(row: TaskRow, passed: list[str], failed: list[str]) -> Iterator[Preference]:
    form = {name: getattr(row, name) for name in _FORM}
    failed = [answer for answer in failed if answer not in passed]
    both = zip(cycle(passed), cycle(failed), strict=False)
    for chosen, rejected in islice(both, max(len(passed), len(failed))):
        yield Preference(chosen=chosen, rejected=rejected, **form)
