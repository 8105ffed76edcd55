"""Compares an answer's edges with the true graph: precision squared times mean recall."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from magnon_verl.core import InputError
from magnon_verl.mouseion.constraints import check
from magnon_verl.mouseion.document import Document
from magnon_verl.mouseion.edges import KINDS, Edge, causes_of, edges_of, names_of, resolve
from magnon_verl.mouseion.graphs import components, reachable

# Inference 15 makes an influence of every edge but these.
_NO_INFLUENCE = ("plan", "start", "end", "membership", "specialization", "alternate")
_ALIKE = ("alternate", "specialization")
INVENTED = "unknown name"


@dataclass(frozen=True)
class Comparison:
    """How an answer stands against the truth. The counts are by kind of edge."""

    precision: float
    recall: float
    missing: Counter[str]
    false: Counter[str]

    @property
    def completeness(self) -> float:
        # Squared, because in a small graph linking every pair is right about half the time.
        return self.precision**2 * self.recall


class TrueGraph:
    """A valid document's edges, and what follows from them by PROV's inferences."""

    def __init__(self, document: Document) -> None:
        checked = check(document)
        if checked.violations:
            first = checked.violations[0]
            raise InputError(f"it is not valid PROV ({first.name}: {' '.join(first.records[:4])})")
        self.prefixes = document.prefixes
        self.names = names_of(checked.records)
        self.edges = edges_of(checked.records)
        self._influences = _influences(self.edges)
        self._generals = causes_of(self.edges, "specialization")
        self._alike = _groups(edge[1:] for edge in self.edges if edge.kind in _ALIKE)
        self._generators = causes_of(self.edges, "generation")
        self._users = _effects_of(self.edges, "usage")
        self._inputs = {a: set(used) for a, used in causes_of(self.edges, "usage").items()}
        self._outputs = {a: set(made) for a, made in _effects_of(self.edges, "generation").items()}
        self.lineage = {e for e in self.edges if KINDS[e.kind].lineage and not self._follows(e)}
        """The edges that an answer may have to state: those that no others imply."""

    def entails(self, edge: Edge) -> bool:
        """Whether the edge is true: stated, or implied by what is."""
        return edge in self.edges or self._follows(edge)

    def false_claims(self, edges: set[Edge], names: set[str]) -> Counter[str]:
        """What would have to be added to the truth for these claims to hold.

        Implied claims count whether or not they are written, and they are drawn from the false
        edges together with the whole truth. So the count is the same for equivalent answers, grows
        with each false edge, and does not depend on which true edges an answer has.
        """
        false = {edge for edge in edges if not self.entails(edge)}
        false |= {edge for edge in self._communications(false) if not self.entails(edge)}
        implied = _influences(false)
        counts = Counter(
            kind
            for kind, effect, cause in false
            if kind not in _ALIKE and not (kind == "influence" and (effect, cause) in implied)
        )
        # The transitive closure can be quadratic, so count the entities that it wrongs.
        if wronged := {edge.effect for edge in false if edge.kind == "specialization"}:
            specifics = _effects_of(self.edges | false, "specialization")
            counts["specialization"] = len(reachable(specifics, wronged))
        # Likewise for alternates: count the merges of groups that are truly apart.
        merged = _groups(tuple(map(self._group, e[1:])) for e in false if e.kind in _ALIKE)
        counts["alternate"] = len(merged) - len(set(merged.values()))
        counts[INVENTED] = len(names - self.names)
        return +counts

    def _follows(self, edge: Edge) -> bool:
        kind, effect, cause = edge
        if kind == "communication":  # inference 6
            return not self._inputs.get(effect, set()).isdisjoint(self._outputs.get(cause, set()))
        if kind == "influence":
            told = edge._replace(kind="communication")
            return (effect, cause) in self._influences or self._follows(told)
        if kind == "specialization":  # inference 19
            others = [general for general in self._generals.get(effect, ()) if general != cause]
            return cause in reachable(self._generals, others)
        # Inferences 16 to 18, and 20.
        return kind == "alternate" and self._group(effect) == self._group(cause)

    def _group(self, name: str) -> Hashable:
        return self._alike.get(name, name)

    def _communications(self, false: set[Edge]) -> set[Edge]:
        false_generators = causes_of(false, "generation")
        told = set()
        for kind, effect, cause in false:
            if kind == "usage":
                generators = (*self._generators.get(cause, ()), *false_generators.get(cause, ()))
                told |= {Edge("communication", effect, generator) for generator in generators}
            elif kind == "generation":
                told |= {Edge("communication", user, cause) for user in self._users.get(effect, ())}
        return told


class Reference:
    """A true graph with its targets, ready to judge any number of answers."""

    def __init__(self, truth: TrueGraph, targets: Sequence[str]) -> None:
        self.truth = truth
        causes = causes_of(truth.lineage)
        self._causes = causes
        self._sizes: dict[str, int] = {}
        for target in targets:
            iri = resolve(target, truth.prefixes, truth.names)
            self._sizes[iri] = self._edges_behind(iri, causes)
            if not self._sizes[iri]:
                raise InputError(f"the target {target!r} has no lineage in it")
        self.targets = tuple(self._sizes)
        behind = reachable(causes, self._sizes)
        self.required = {edge for edge in truth.lineage if edge.effect in behind}

    def compare(self, edges: set[Edge], names: set[str], *, faults: int = 0) -> Comparison:
        """Each of `faults`, such as a syntax error, costs as much precision as a false claim."""
        found = edges & self.required
        false = self.truth.false_claims(edges, names)
        precision = len(found) / (len(found) + false.total() + faults) if found else 0.0
        if len(found) == len(self.required):
            return Comparison(precision, 1.0, Counter(), false)
        stated = causes_of(found)
        recalls = [self._edges_behind(name, stated) / size for name, size in self._sizes.items()]
        missing = Counter(edge.kind for edge in self.required - found)
        return Comparison(precision, sum(recalls) / len(recalls), missing, false)

    def _edges_behind(self, target: str, stated: dict[str, list[str]]) -> int:
        """How many of the stated edges lie in the target's true lineage."""
        return sum(len(stated.get(name, ())) for name in reachable(self._causes, [target]))


def _effects_of(edges: Iterable[Edge], kind: str) -> dict[str, list[str]]:
    effects = defaultdict(list)
    for edge in edges:
        if edge.kind == kind:
            effects[edge.cause].append(edge.effect)
    return dict(effects)


def _groups(pairs: Iterable[tuple[Hashable, ...]]) -> dict[Hashable, int]:
    neighbours = defaultdict(list)
    for one, other in pairs:
        neighbours[one].append(other)
        neighbours[other].append(one)
    return components(neighbours)


def _influences(edges: Iterable[Edge]) -> set[tuple[str, str]]:
    return {edge[1:] for edge in edges if edge.kind not in ("influence", *_NO_INFLUENCE)}
