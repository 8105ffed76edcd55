"""Turns a generator's drafts into training and test rows that do not overlap."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Literal

from pydantic import JsonValue

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.options import parse_options
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.data import Draft, Generator
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow

Split = Literal["train", "test"]

_TEST_SHARE = 5
_PATIENCE = 3000


@dataclass(frozen=True)
class GeneratedFiles:
    """Where `write_splits` put the rows."""

    train: Path
    test: Path


def split_of(key: str) -> Split:
    """One key in five is held out. No seed is involved, so files from different seeds can mix."""
    return (
        "train" if int.from_bytes(hashlib.sha256(key.encode()).digest()) % _TEST_SHARE else "test"
    )


def generate(
    name: str,
    *,
    train_size: int,
    test_size: int,
    seed: int = 0,
    options: Mapping[str, JsonValue] | None = None,
) -> Iterator[tuple[Split, TaskRow]]:
    """Distinct rows, each with its split. A split's rows do not depend on the other's size."""
    generator: Generator[Any] = registry.load_class("generators", name, Generator)()
    parsed = parse_options(generator.options_type, options or {}, f"the generator {name}")
    wanted: dict[Split, int] = {"train": train_size, "test": test_size}
    made: dict[Split, int] = {"train": 0, "test": 0}
    seen: set[bytes] = set()
    draws = fruitless = 0
    while made != wanted:
        draft = generator.draft(Random(f"{name}/{seed}/{draws}"), parsed)
        draws, fruitless = draws + 1, fruitless + 1
        split = split_of(str(draft.tags.get("origin", draft.key)))
        identity = hashlib.sha256(repr((draft.prompt, draft.prefill, draft.task)).encode()).digest()
        if made[split] < wanted[split] and identity not in seen:
            row = _row(name, draft, f"{draft.family}-{split}-{seed}-{made[split]}")
            if parsed.multi_turn and row.env is None:
                raise InputError(f"{name} has no multi-turn form; leave out --multi-turn.")
            made[split], fruitless = made[split] + 1, 0
            yield split, row
        seen.add(identity)
        if fruitless > _PATIENCE:
            raise InputError(
                f"{name} ran out of distinct tasks after {made['train']} for training and "
                f"{made['test']} for testing. Ask for fewer, or widen its options."
            )


def write_splits(rows: Iterator[tuple[Split, TaskRow]], folder: Path) -> GeneratedFiles:
    """Write `train.jsonl` and `test.jsonl`. Neither is touched if generating fails."""
    files = GeneratedFiles(folder / "train.jsonl", folder / "test.jsonl")
    with replacing(files.train) as train, replacing(files.test) as test:
        for split, row in rows:
            (train if split == "train" else test).write(row.to_json() + "\n")
        train.flush()  # if the disk is full, before the other file takes its place
    return files


def _row(name: str, draft: Draft, id: str) -> TaskRow:
    judged_by = "reward" if isinstance(draft.solution, str) else "env"
    return TaskRow.model_validate(
        {
            "id": id,
            judged_by: draft.reward or name,
            "prompt": draft.prompt,
            "task": draft.task.model_dump(mode="json", exclude_defaults=True, by_alias=True),
            "solution": draft.solution,
            "prefill": draft.prefill,
            "stop": draft.stop,
            "suffix": draft.suffix,
            "tags": {"source": name, "family": draft.family, **draft.tags},
        }
    )
