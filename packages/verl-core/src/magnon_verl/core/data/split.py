"""Divides tasks between training and test, and keeps each origin on one side."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from magnon_verl.core.data.generate import Split
from magnon_verl.core.machinery.near_copies import families
from magnon_verl.core.protocol.rows import TaskRow

Splits = dict[Split, list[TaskRow]]

MOST_HELD_OUT = 0.2


def hold_out(rows: Sequence[TaskRow], size: int, most: float = MOST_HELD_OUT) -> Splits:
    """Hold out whole origins until there are `size` test tasks, or the share `most` of all.

    Tasks with one prompt stay together too. The choice depends on the origins' names alone, so
    that it changes little when tasks are added.
    """
    labels = [list(_labels(row)) for row in rows]
    members: dict[int, list[int]] = defaultdict(list)
    for place, family in enumerate(families(labels)):
        members[family].append(place)

    def rank(places: list[int]) -> bytes:
        return min(hashlib.sha256(labels[place][0].encode()).digest() for place in places)

    distinct = len({own[-1] for own in labels})
    wanted = min(size, max(int(distinct * most), 1))
    held: set[int] = set()
    prompts: set[str] = set()
    for places in sorted(members.values(), key=rank):
        # An origin that holds most of the tasks would leave little to train on.
        if len(prompts) < wanted and len({labels[p][-1] for p in places}) <= max(distinct / 2, 1):
            held.update(places)
            prompts.update(labels[place][-1] for place in places)
    return {
        "train": [row for place, row in enumerate(rows) if place not in held],
        "test": [row for place, row in enumerate(rows) if place in held],
    }


def sharing_an_origin(splits: Splits) -> list[TaskRow]:
    """The training tasks that have the origin of a test task."""
    tested = {row.tags["origin"] for row in splits["test"] if "origin" in row.tags}
    return [row for row in splits["train"] if row.tags.get("origin") in tested]


def _labels(row: TaskRow) -> Iterator[str]:
    """Its origin, if it has one, and then its prompt."""
    if "origin" in row.tags:
        yield f"origin {row.tags['origin']}"
    yield repr(row.messages or row.id)
