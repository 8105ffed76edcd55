"""Asks a task's rewards about its text, without running a verifier."""

import re
from collections.abc import Iterator
from contextlib import suppress

from pydantic import ValidationError

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.near_copies import Features
from magnon_verl.core.protocol.errors import MagnonError
from magnon_verl.core.protocol.reward import AnyReward
from magnon_verl.core.protocol.rows import Task, TaskRow


def code_features(row: TaskRow) -> list[Features]:
    """The features of each piece of code that a task is about."""
    solution = row.solution if isinstance(row.solution, str) else (row.solution or ("",))[-1]
    found = (
        features
        for reward, task in _judges(row)
        for features in reward.code_features(task, solution or None)
    )
    return list(dict.fromkeys(filter(None, found)))


def unstated_names(row: TaskRow) -> list[str]:
    """The names that a right answer must use, and that the model is never shown."""
    shown = [*(message.content for message in row.messages), row.prefill or "", row.suffix or ""]
    text = "\n".join(shown)
    required = (name for reward, task in _judges(row) for name in reward.required_names(task))
    return [
        name
        for name in (dict.fromkeys(required) if row.messages else ())
        if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.ASCII)
    ]


def _judges(row: TaskRow) -> Iterator[tuple[type[AnyReward], Task]]:
    """Each reward that is installed and can read the task. Scoring reports the others."""
    named = row.weights if row.env is None else row.task.get("reward", row.env)
    for name in [named] if isinstance(named, str) else named if isinstance(named, dict) else ():
        with suppress(MagnonError, ValidationError):
            reward = registry.get_reward(name)
            yield reward, reward.task_type.model_validate(row.task)
