"""The reward `mouseion.lineage`."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from random import Random
from typing import TYPE_CHECKING

from pydantic import Field, JsonValue

from magnon_verl.core import (
    Bounds,
    InputError,
    Reward,
    Settings,
    Task,
    TaskError,
    Verdict,
    WrongAnswer,
    final_answer,
)

if TYPE_CHECKING:
    from magnon_verl.mouseion.lineage import Comparison, Reference

# Models label PROV-N with any language's name, so the block is known by its content.
_START = re.compile(
    r"(?:\s*+(?:#|//)[^\n]*+|\s*+/\*.*?\*/)*+\s*+(document\b|[{\[<@]|(?i:prefix|base)\b)", re.S
)
_VOCABULARY = re.compile(r"\bendDocument\b|www\.w3\.org/ns/prov|\"prefix\"\s*+:|\"@context\"")
_QUERY = re.compile(r"^[ \t]*+(?:SELECT|ASK|CONSTRUCT|DESCRIBE)\s", re.MULTILINE)


class LineageSettings(Settings):
    """What a fail can earn."""

    partial_credit: float = Field(default=1, ge=0, le=1)
    """A fail scores this times its lineage completeness."""


class LineageTask(Task):
    """The true provenance, and the things whose lineage is asked for."""

    reference: str | dict[str, JsonValue]
    """A document's text in any format, or PROV-JSON as an object."""
    targets: tuple[str, ...] = Field(min_length=1)
    """Qualified names, by the reference's prefixes, or IRIs."""


class LineageReward(Reward[LineageTask, "Reference"]):
    """Lineage completeness of a W3C PROV document, against the true graph."""

    task_type = LineageTask
    version = "2"
    settings_type = LineageSettings
    settings: LineageSettings

    def prepare(self, task: LineageTask) -> "Reference":
        from magnon_verl.mouseion.lineage import Reference, TrueGraph
        from magnon_verl.mouseion.reading import parse

        text = task.reference if isinstance(task.reference, str) else json.dumps(task.reference)
        try:
            return Reference(TrueGraph(parse(text)), task.targets)
        except InputError as error:
            raise TaskError(f"The reference: {error}.") from None

    def score(self, prepared: "Reference", response: str) -> Verdict:
        from magnon_verl.mouseion.constraints import check
        from magnon_verl.mouseion.edges import edges_of, names_of
        from magnon_verl.mouseion.reading import parse
        from magnon_verl.mouseion.salvage import salvage

        text = final_answer(response, fits=_is_document)
        if not text.strip():
            return Verdict.fail("no_answer", "Give a PROV document in a code block.")
        try:
            checked = check(parse(text))
        except InputError as error:
            found = prepared.compare(*salvage(text, prepared.truth.prefixes), faults=1)
            return self._fail("syntax_error", f"The answer {error}", found)
        edges, names = edges_of(checked.records), names_of(checked.records)
        found = prepared.compare(edges, names, faults=int(bool(checked.violations)))
        if checked.violations:
            faults = [
                f"{fault.message} ({fault.name}) {' '.join(fault.records[:4])}"
                for fault in checked.violations[:3]
            ]
            return self._fail("invalid_provenance", "\n".join(faults), found)
        if not found.missing and not found.false:
            return Verdict.passed(components=_parts(found))
        reason = "incomplete_lineage" if found.missing else "false_lineage"
        return self._fail(reason, _gaps(found), found)

    def bounds(self, task: LineageTask) -> Bounds:
        return Bounds(best_fail=self.settings.partial_credit * (1 - 1e-9))

    def trivial_answers(self, prepared: "Reference", solution: str | None) -> Iterable[WrongAnswer]:
        from magnon_verl.mouseion.wrong_answers import trivial_answers

        return trivial_answers(prepared)

    def mutants(self, prepared: "Reference", solution: str, rng: Random) -> Iterable[WrongAnswer]:
        from magnon_verl.mouseion.wrong_answers import mutants

        return mutants(prepared, rng)

    def _fail(self, reason: str, feedback: str, found: "Comparison") -> Verdict:
        score = self.settings.partial_credit * found.completeness
        return Verdict.fail(reason, feedback, score=score, components=_parts(found))


def _is_document(text: str) -> bool:
    """As opposed to a picture of the graph, a query on it or a program that loads it."""
    start = _START.match(text)
    if start is None or _QUERY.search(text):
        return False
    return start[1] == "document" or _VOCABULARY.search(text) is not None


def _parts(found: "Comparison") -> dict[str, float]:
    return {
        "completeness": found.completeness,
        "precision": found.precision,
        "recall": found.recall,
    }


def _gaps(found: "Comparison") -> str:
    notes = []
    if found.missing:
        notes.append(f"Links missing from the targets' lineage: {_tally(found.missing)}.")
    if found.false:
        notes.append(f"Claims, stated or implied, that are not true: {_tally(found.false)}.")
    return " ".join(notes)


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{kind} ({count})" for kind, count in sorted(counts.items()))
