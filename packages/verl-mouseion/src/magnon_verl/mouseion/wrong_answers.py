"""Answers that a sound lineage task does not pass, for `audit`."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice, product
from random import Random

from magnon_verl.core import WrongAnswer
from magnon_verl.mouseion.edges import Edge, write_answer
from magnon_verl.mouseion.lineage import Reference

_MOST_PAIRS = 2000
_FEWEST_LINKS = 6
"""In a smaller lineage, one right link is a fair part of the work."""


def trivial_answers(reference: Reference) -> Iterator[WrongAnswer]:
    """Graphs that take no reading of the log."""
    required = sorted(reference.required)
    yield _answer(reference, [], "an empty document")
    if len(required) >= _FEWEST_LINKS:
        yield _answer(
            reference, [next(e for e in required if e.effect in reference.targets)], "a single link"
        )
    pairs = all_pairs(required)
    if not all(map(reference.truth.entails, pairs)):
        yield _answer(reference, pairs, "every pair linked")


def all_pairs(edges: Collection[Edge]) -> list[Edge]:
    """For each kind of edge, every effect linked to every cause."""
    pairs = []
    for kind in sorted({edge.kind for edge in edges}):
        effects = sorted({edge.effect for edge in edges if edge.kind == kind})
        causes = sorted({edge.cause for edge in edges if edge.kind == kind})
        pairs += [Edge(kind, *pair) for pair in islice(product(effects, causes), _MOST_PAIRS)]
    return pairs


def mutants(reference: Reference, rng: Random) -> Iterator[WrongAnswer]:
    """The true lineage with one link dropped, reversed, redirected or added."""
    required = sorted(reference.required)
    changes = list(product(required, ("dropped", "reversed", "redirected", "added", "invented")))
    rng.shuffle(changes)
    for edge, change in changes:
        others = [other for other in required if other != edge]
        if change == "dropped":
            yield _answer(reference, others, f"one {edge.kind} dropped")
            continue
        if change == "reversed":
            wrong = Edge(edge.kind, edge.cause, edge.effect)
        elif change == "invented":
            wrong = edge._replace(cause=f"{edge.cause}_copy")
        else:
            wrong = edge._replace(
                cause=rng.choice([e.cause for e in required if e.kind == edge.kind])
            )
        if not reference.truth.entails(wrong):
            kept = required if change in ("added", "invented") else others
            yield _answer(reference, [*kept, wrong], f"one {edge.kind} {change}")


def _answer(reference: Reference, edges: Iterable[Edge], description: str) -> WrongAnswer:
    return WrongAnswer(write_answer(edges, reference.truth.prefixes), description)
