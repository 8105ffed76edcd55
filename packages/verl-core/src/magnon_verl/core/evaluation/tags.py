"""Breaks pass rates down by the tags of their tasks."""

import re
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from pydantic import BaseModel

from magnon_verl.core.evaluation.statistics import interval
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Tags

UNTAGGED = "(none)"
FEW_VALUES = 20
"""A tag with more values than this, such as `origin`, is listed only when it is asked for."""


class TagRate(BaseModel, frozen=True):
    """The pass rate of the tasks with one value of a tag, and its 95% interval."""

    value: float
    low: float
    high: float
    tasks: int


ByTag = dict[str, dict[str, TagRate]]


def group_by_tag(tags: Mapping[str, Tags]) -> dict[str, dict[str, list[str]]]:
    """From each task's tags, the tasks under each value of each tag. Numbers sort as numbers."""
    groups = {}
    for name in sorted({name for found in tags.values() for name in found}):
        tasks: dict[str, list[str]] = defaultdict(list)
        for task, found in tags.items():
            tasks[str(found.get(name, UNTAGGED))].append(task)
        groups[name] = {value: tasks[value] for value in sorted(tasks, key=_naturally)}
    return groups


def rates_by_tag(rates: Mapping[str, float], tags: Mapping[str, Tags]) -> ByTag:
    """The mean of the tasks' pass rates, for each value of each tag."""
    groups = group_by_tag({task: tags.get(task, {}) for task in rates})
    return {
        name: {value: _rate([rates[task] for task in tasks]) for value, tasks in values.items()}
        for name, values in groups.items()
    }


def tags_to_list(groups: Mapping[str, Mapping[str, object]], asked: list[str] | None) -> list[str]:
    """The tags that `--by` names or, without it, those that divide the tasks into a few parts."""
    for name in asked or ():
        if name not in groups:
            known = ", ".join(groups) or "none"
            raise InputError(f"--by {name}: no task has this tag. The tags are: {known}.")
    return asked or [name for name, values in groups.items() if 1 < len(values) <= FEW_VALUES]


def _rate(rates: list[float]) -> TagRate:
    low, high = interval(rates)
    return TagRate(value=fmean(rates), low=low, high=high, tasks=len(rates))


def _naturally(value: str) -> tuple[bool, str]:
    return value == UNTAGGED, re.sub(r"\d+", lambda digits: digits[0].zfill(20), value)
