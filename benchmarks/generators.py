"""Whether generated tasks can be learned by heart. Each table goes on its package's page."""

import argparse
import re
from collections import Counter
from pathlib import Path
from random import Random
from statistics import mean

from _tables import publish

from magnon_verl.core import Generator
from magnon_verl.core.data.generate import generate, split_of
from magnon_verl.core.machinery import registry
from magnon_verl.core.scoring.scorer import Scorer

PAGES = {
    "envs": ("envs.math", "envs.code", "envs.search", "envs.sokoban", "envs.zebra"),
    "moirae": ("moirae.workflow",),
    "lightcone": ("lightcone.drill",),
    "mouseion": ("mouseion.lineage",),
}
HEADER = ("generator", "tasks", "shapes", "test shapes seen in training", "best fixed answer")
CANDIDATES = 5
MOST_TASKS = {"envs.zebra": 400}  # slow to draw


def shape_of(name, draft):
    if name == "envs.search":  # its key holds the invented names
        return re.sub(r"\b[A-Z]\w+\?", "", draft.prompt)
    return draft.tags.get("origin", draft.key)


def answer_of(name, draft):
    if name == "envs.math":
        return f"\\boxed{{{draft.task.answer}}}"
    return draft.solution if isinstance(draft.solution, str) else tuple(draft.solution)


def measure(name, count, tested, scorer):
    count = min(count, MOST_TASKS.get(name, count))
    generator = registry.load_class("generators", name, Generator)()
    options = generator.options_type()
    shapes, answers = {"train": [], "test": []}, Counter()
    for number in range(count):
        draft = generator.draft(Random(f"{name}/0/{number}"), options)
        split = split_of(str(draft.tags.get("origin", draft.key)))
        shapes[split].append(shape_of(name, draft))
        if split == "train":
            answers[answer_of(name, draft)] += 1
    trained, held_out = set(shapes["train"]), set(shapes["test"])
    rows = [row for _, row in generate(name, train_size=0, test_size=tested)]
    best = max(
        mean(verdict.score for verdict in scorer.score_all(row.answered(answer) for row in rows))
        for answer, _ in answers.most_common(CANDIDATES)
    )
    seen = len(held_out & trained) / len(held_out)
    return f"`{name}`", f"{count:,}", f"{len(trained | held_out):,}", f"{seen:.0%}", f"{best:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run that only prints")
    quick = parser.parse_args().quick
    count, tested = (30, 2) if quick else (4000, 100)
    with Scorer(workers=1, cache=False) as scorer:
        for package, names in PAGES.items():
            rows = [measure(name, count, tested, scorer) for name in names]
            page = Path(__file__).resolve().parents[1] / f"packages/verl-{package}/README.md"
            if quick:
                print(*rows, sep="\n")
            else:
                publish("shapes", HEADER, rows, page)


if __name__ == "__main__":
    main()
