"""A reward function, and a data set's rows, for TRL's trainers."""

import json
import weakref
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from magnon_verl.core.bridges.samples import score_rows, with_reasoning
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.machinery.readers.cells import structured, without_nulls
from magnon_verl.core.machinery.readers.task_cells import fitted, task_types
from magnon_verl.core.protocol.errors import InfrastructureError, InputError
from magnon_verl.core.scoring.connect import connect

Completion = str | Sequence[Mapping[str, Any]]

_MAX_BARREN = 5
_OUTAGES = ("infrastructure", "broken_plugin", "router_unavailable", "router_refused", "cancelled")


class TrlReward:
    """A reward function for TRL's trainers.

    `reward` is a name or weights; without it, the `reward` column says. The task is the `task`
    column, or else the columns named as its fields. Other arguments are those of `connect`.
    An `error` verdict is None. An outage raises, and so do five batches of broken tasks in a row.
    """

    def __init__(self, reward: str | Mapping[str, float] | None = None, **options: Any) -> None:
        self.__name__ = reward if isinstance(reward, str) else "magnon_verl"
        self._reward = reward if isinstance(reward, str | None) else dict(reward)
        self._options = options
        self._barren_batches = 0
        self._scorer = connect(**options)
        self.close = weakref.finalize(self, self._scorer.close)
        """Ends the workers. It is called for you when this object goes away."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process gets workers of its own."""
        return partial(type(self), self._reward, **self._options), ()

    def __call__(self, completions: Sequence[Completion], **columns: Any) -> list[float | None]:
        rewards = [self._reward] * len(completions) if self._reward else columns.get("reward")
        if rewards is None:
            raise InputError("Give TrlReward a reward's name, or the data set a `reward` column.")
        rows = []
        for place, (given, completion) in enumerate(zip(rewards, completions, strict=True)):
            reward = without_nulls(structured(given))
            task = _task_in(columns, place, reward)
            rows.append({"reward": reward, "task": task, "response": _text_of(completion)})
        verdicts = score_rows(self._scorer, rows)
        barren = bool(verdicts) and all(verdict.status == "error" for verdict in verdicts)
        self._barren_batches = self._barren_batches + 1 if barren else 0
        # TRL's batch is often one task's answers, and one broken task must not end a run.
        if barren and (verdicts[0].reason in _OUTAGES or self._barren_batches >= _MAX_BARREN):
            raise InfrastructureError(f"No answer could be scored: {verdicts[0].feedback}")
        return [verdict.score for verdict in verdicts]


def trl_rows(tasks: str | Path) -> list[dict[str, Any]]:
    """A task file for `datasets.Dataset.from_list`. Rewards may be mixed, so a task is JSON."""
    rows = []
    for where, row in read_tasks(tasks):
        if row.env is not None or not row.messages:
            raise InputError(f"{where}: TRL takes single-turn tasks with a prompt.")
        rows.append(
            {
                "id": row.id,
                "prompt": [message.model_dump() for message in row.messages],
                "reward": json.dumps(row.weights),
                "task": json.dumps(row.task),
            }
        )
    return rows


def _task_in(columns: Mapping[str, Any], place: int, reward: Any) -> Any:
    types = task_types(reward)
    if "task" in columns:
        task = without_nulls(structured(columns["task"][place]))
        return fitted(types, task, {}) if isinstance(task, dict) else task
    fields = {name: field for kind in types for name, field in kind.model_fields.items()}
    if absent := [name for name in fields if name not in columns and fields[name].is_required()]:
        raise InputError(f"Give the data set a `task` column, or the columns: {', '.join(absent)}.")
    cells = {name: columns[name][place] for name in fields if name in columns}
    return fitted(types, {}, without_nulls(cells))


def _text_of(completion: Completion) -> str:
    if isinstance(completion, str):
        return completion
    # Tool output is in a completion too, and must earn nothing.
    said = next((turn for turn in reversed(completion) if turn.get("role") == "assistant"), {})
    # TRL takes the reasoning out of the text if the tokenizer can parse responses.
    reasoning = said.get("reasoning_content") or said.get("thinking")
    return with_reasoning(said.get("content"), reasoning)
