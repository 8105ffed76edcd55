"""The importer `prov`: tasks from PROV documents, retold as logs."""

from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from pydantic import Field, field_validator

from magnon_verl.core import Importer, InputError, Settings, TaskRow

if TYPE_CHECKING:
    from magnon_verl.mouseion.lineage import TrueGraph

_SUFFIXES = {".provn", ".pn", ".json", ".jsonld", ".xml", ".provx", ".ttl", ".trig", ".nt"}
_PROMPT = """\
These events were recorded, in no particular order.

```log
{log}
```

Write the provenance of {targets} as one W3C PROV document in a code block. Trace it back to every \
source, and to the agents responsible. Claim nothing that the log does not show.

Write PROV-N between `document` and `endDocument`, or PROV-JSON, PROV-XML or Turtle, with these \
namespaces and relations:

```text
{prefixes}

{forms}
```"""


class ProvOptions(Settings):
    targets: tuple[str, ...] = ()
    """By default, the final products: entities from which no other comes."""
    max_targets: int = Field(default=20, ge=1)
    """The most final products whose lineage is asked for."""

    @field_validator("targets", mode="before")
    @classmethod
    def _from_text(cls, targets: object) -> object:
        return targets.split(",") if isinstance(targets, str) else targets


class ProvImporter(Importer[ProvOptions]):
    """A task for each W3C PROV document in a file or a folder."""

    options_type = ProvOptions

    def rows(
        self, path: Path, options: ProvOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        if not path.is_dir():
            yield _row(path, path.name, options, note)
            return
        for file in sorted(path.rglob("*")):
            if file.is_file() and Path(file.name.lower().removesuffix(".gz")).suffix in _SUFFIXES:
                try:
                    yield _row(file, file.relative_to(path).as_posix(), options, note)
                except InputError as error:
                    note(f"Left out {error}")


def _row(file: Path, id: str, options: ProvOptions, note: Callable[[str], None]) -> TaskRow:
    from magnon_verl.core.files import read_text
    from magnon_verl.mouseion.constraints import check
    from magnon_verl.mouseion.document import Names
    from magnon_verl.mouseion.edges import KINDS, edges_of, write_answer, write_provn
    from magnon_verl.mouseion.lineage import Reference, TrueGraph
    from magnon_verl.mouseion.reading import parse

    text = read_text(file)
    try:
        document = parse(text)
        checked = check(document)
        if checked.violations or len(document.instances) > 1:
            # Engines often record two times for one event, which spoils no lineage. And an
            # answer is one graph, so bundles must be consistent together.
            links = write_provn(sorted(edges_of(checked.records)), document.prefixes)
            truth = TrueGraph(parse(links))
        if checked.violations:
            text = links
        else:
            truth = TrueGraph(document)
        reference = Reference(truth, options.targets or _final_products(truth, options.max_targets))
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if checked.violations:
        broken = ", ".join(sorted({violation.name for violation in checked.violations}))
        note(f"{file} breaks {broken}; its task keeps the links, without times or relation ids.")
    events = sorted(truth.lineage | {e for e in truth.edges if not KINDS[e.kind].lineage})
    Random(id).shuffle(events)
    names = Names(truth.prefixes)
    log = [KINDS[kind].sentence.format(*map(names.qualified, ends)) for kind, *ends in events]
    forms = [
        f"{form.sentence.format('X', 'Y')}: {form.relation}({form.provn.format('X', 'Y')})"
        for form in (KINDS[kind] for kind in sorted({event.kind for event in events}))
    ]
    prompt = _PROMPT.format(
        log="\n".join(log),
        targets=", ".join(map(names.qualified, reference.targets)),
        prefixes="\n".join(f"prefix {prefix} <{iri}>" for prefix, iri in names.used.items()),
        forms="\n".join(forms),
    )
    return TaskRow(
        id=id,
        reward="mouseion.lineage",
        prompt=prompt,
        task={"reference": text, "targets": [*reference.targets]},
        solution=write_answer(sorted(reference.required), dict(truth.prefixes) | names.used),
    )


def _final_products(truth: "TrueGraph", most: int) -> list[str]:
    made = ("generation", "derivation", "attribution", "membership")
    products = {edge.effect for edge in truth.lineage if edge.kind in made}
    productive = {edge.cause for edge in truth.lineage if edge.kind == "generation"}
    consumed = {
        edge.cause for edge in truth.lineage if edge.kind != "usage" or edge.effect in productive
    }
    if not products:
        raise InputError("no entity has any lineage")
    return sorted(products - consumed or products)[:most]
