"""Compares two measurements task by task."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from magnon_verl.core.evaluation.measurement import Measurement
from magnon_verl.core.evaluation.results import is_digest_of
from magnon_verl.core.evaluation.statistics import paired_interval
from magnon_verl.core.evaluation.tags import group_by_tag
from magnon_verl.core.evaluation.transcripts import Transcript
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Tags

_SCORING_OPTIONS = ("set", "timeout")


class Difference(BaseModel, frozen=True):
    """The pass rates on the tasks that both sides have, and B's less A's with a 95% interval."""

    difference: float
    interval: tuple[float, float]
    a: float
    b: float
    tasks: int

    @property
    def verdict(self) -> Literal["better", "worse", ""]:
        """What B is. Empty if the interval holds zero."""
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else ""

    @property
    def points(self) -> str:
        """The difference in percentage points."""
        return f"{100 * self.difference:+z.1f}"

    @property
    def bounds(self) -> str:
        """The interval in percentage points."""
        return " to ".join(f"{100 * end:+z.1f}" for end in self.interval)


class Caveat(BaseModel, frozen=True):
    """Something that differs besides the model, or that the figures leave out."""

    about: Literal["tasks", "rewards", "sampling", "errors"]
    text: str


class Comparison(Difference, frozen=True):
    """What `compare --json` prints."""

    gained: list[str]
    """The tasks that B passes more often than A, from the largest change down."""
    lost: list[str]
    by_tag: dict[str, dict[str, Difference]]
    caveats: list[Caveat]
    origins: int | None
    """How many origins the tasks have, if some share one. The interval counts each once."""
    names: tuple[str, str]
    models: tuple[str, str]

    @property
    def conclusion(self) -> str:
        """The finding, in a sentence."""
        if self.verdict:
            return f"B is {self.verdict} than A on tasks like these."
        return "These tasks do not show that either is better: the interval holds zero."


class Change(BaseModel, frozen=True):
    """A task that was gained or lost: a pass of the better side, and a fail of the other."""

    task_id: str
    counts: tuple[str, str]
    answers: tuple[Transcript, Transcript]


def compare(a: Measurement, b: Measurement) -> Comparison:
    """Pair the tasks by id. Each task counts once, however many samples it has."""
    shared = sorted(a.tasks.keys() & b.tasks.keys())
    if not shared:
        raise InputError(
            f"{a.name} and {b.name} have no task in common. Their ids look like "
            f"{min(a.tasks)!r} and {min(b.tasks)!r}."
        )
    tags = {id: a.tasks[id].tags | b.tasks[id].tags for id in shared}
    changes = {id: b.tasks[id].rate - a.tasks[id].rate for id in shared}
    by_size = sorted(shared, key=lambda id: -round(abs(changes[id]), 9))

    def difference(ids: Sequence[str]) -> Difference:
        clusters = [[changes[id] for id in cluster] for cluster in _by_origin(ids, tags)]
        return Difference(
            difference=fmean(changes[id] for id in ids),
            interval=paired_interval(clusters),
            a=fmean(a.tasks[id].rate for id in ids),
            b=fmean(b.tasks[id].rate for id in ids),
            tasks=len(ids),
        )

    origins = len(_by_origin(shared, tags))
    return Comparison(
        **dict(difference(shared)),
        gained=[id for id in by_size if changes[id] > 0],
        lost=[id for id in by_size if changes[id] < 0],
        by_tag={
            name: {value: difference(ids) for value, ids in values.items()}
            for name, values in group_by_tag(tags).items()
        },
        caveats=[*_on_tasks(a, b, shared), *_on_rewards(a, b), *_on_sampling(a, b, shared)],
        origins=origins if origins < len(shared) else None,
        names=(a.name, b.name),
        models=(a.model, b.model),
    )


def change(a: Measurement, b: Measurement, task_id: str) -> Change:
    """Both sides' answers to a task that was gained or lost."""
    first, second = a.tasks[task_id], b.tasks[task_id]
    gained = second.rate > first.rate
    return Change(
        task_id=task_id,
        counts=(f"{first.passes} of {first.samples}", f"{second.passes} of {second.samples}"),
        answers=(a.example(task_id, not gained), b.example(task_id, gained)),
    )


def _by_origin(ids: Sequence[str], tags: Mapping[str, Tags]) -> list[list[str]]:
    """Tasks made from one module rise and fall together, so they are one observation.

    Where all have the same origin, the question is about that one, and its tasks count singly.
    """
    clusters: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for id in ids:
        clusters[("origin", tags[id]["origin"]) if "origin" in tags[id] else (id,)].append(id)
    return list(clusters.values()) if len(clusters) > 1 else [[id] for id in ids]


def _on_tasks(a: Measurement, b: Measurement, shared: Sequence[str]) -> Iterator[Caveat]:
    for label, side in (("A", a), ("B", b)):
        if alone := sorted(side.tasks.keys() - set(shared)):
            text = f"Only {label} has a verdict on {_some(alone)}. The figures leave that out."
            yield Caveat(about="tasks", text=text)
        if side.errors:
            text = f"{side.errors} of {label}'s samples could not be judged, and are left out."
            yield Caveat(about="errors", text=text)
        if side.selected:
            text = f"{label} was chosen as the best step on these tasks, which flatters it."
            yield Caveat(about="tasks", text=text)
    if changed := [id for id in shared if not _is_same_task(a, b, id)]:
        text = f"The prompt, reward or tests differ between A and B in {_some(changed)}."
        yield Caveat(about="tasks", text=text)


def _is_same_task(a: Measurement, b: Measurement, id: str) -> bool:
    digests = {digest for side in (a, b) if (digest := side.tasks[id].digest)}
    if len(digests) < 2:
        return True
    # A task can have two digests, and a side's own copy of it tells.
    rows = [row for side in (a, b) if (row := side.source.tasks(side.split).get(id))]
    return any(all(is_digest_of(digest, row) for digest in digests) for row in rows)


def _on_rewards(a: Measurement, b: Measurement) -> Iterator[Caveat]:
    if a.rewards and b.rewards and a.rewards != b.rewards:
        yield _differs("rewards", "The rewards", sorted(a.rewards), sorted(b.rewards))
    for name in sorted(a.versions.keys() & b.versions.keys()):
        first, second = a.versions[name], b.versions[name]
        for part in sorted(first.keys() | second.keys()):
            if first.get(part) != second.get(part):
                what = f"The versions of {part} in {name}"
                yield _differs("rewards", what, first.get(part), second.get(part))
    for key in _SCORING_OPTIONS:
        if (a.setup.get(key) or None) != (b.setup.get(key) or None):
            what = f"The rewards' settings (--{key})"
            yield _differs("rewards", what, a.setup.get(key), b.setup.get(key))


def _on_sampling(a: Measurement, b: Measurement, shared: Sequence[str]) -> Iterator[Caveat]:
    for key in a.setup:
        if (
            key in b.setup
            and key not in ("seed", *_SCORING_OPTIONS)
            and a.setup[key] != b.setup[key]
        ):
            yield _differs("sampling", f"The values of {key}", a.setup[key], b.setup[key])
    first, second = (max(side.tasks[id].samples for id in shared) for side in (a, b))
    if first != second:
        yield _differs("sampling", "The samples for each task", first, second)


def _differs(about: Literal["rewards", "sampling"], what: str, a: object, b: object) -> Caveat:
    first, second = (json.dumps(value, ensure_ascii=False) for value in (a, b))
    return Caveat(about=about, text=f"{what} differ: {first} in A, {second} in B.")


def _some(ids: Sequence[str]) -> str:
    if len(ids) == 1:
        return f"the task {ids[0]}"
    return f"{len(ids)} tasks, such as {', '.join(ids[:3])}"
