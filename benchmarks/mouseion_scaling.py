"""CPU time and memory per record, from 1,000 to 100,000 records: read, validate, find gaps, score.

Each size runs in a fresh process. The document is one chain, so its depth grows with its size.
"""

import argparse
import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from _tables import publish

from magnon_verl.mouseion.constraints import check
from magnon_verl.mouseion.document import PROV
from magnon_verl.mouseion.edges import edges_of, names_of
from magnon_verl.mouseion.gaps import find_gaps
from magnon_verl.mouseion.lineage import Reference, TrueGraph
from magnon_verl.mouseion.reading import parse

ROLES = {
    "used": ("activity", "entity"),
    "wasGeneratedBy": ("entity", "activity"),
    "wasDerivedFrom": ("generatedEntity", "usedEntity"),
}


def links(records, derivations_only):
    if derivations_only:
        return [("wasDerivedFrom", f"e{i}", f"e{i + 1}") for i in range(records)]
    steps = (
        (
            ("wasGeneratedBy", f"e{i}", f"a{i}"),
            ("used", f"a{i}", f"e{i + 1}"),
            ("wasDerivedFrom", f"e{i}", f"e{i + 1}"),
        )
        for i in range(records // 3 + 1)
    )
    return [link for step in steps for link in step][:records]


def write(links, format):
    if format == "provn":
        lines = (
            f"{k}(ex:{x}, ex:{y}{'' if k == 'wasDerivedFrom' else ', -'})" for k, x, y in links
        )
        return "\n".join(["document", "prefix ex <urn:x:>", *lines, "endDocument"])
    if format == "turtle":
        lines = (f"ex:{x} prov:{kind} ex:{y} ." for kind, x, y in links)
        return "\n".join([f"@prefix prov: <{PROV}> . @prefix ex: <urn:x:> .", *lines])
    if format == "xml":
        lines = (
            f'<prov:{kind}><prov:{ROLES[kind][0]} prov:ref="ex:{x}"/>'
            f'<prov:{ROLES[kind][1]} prov:ref="ex:{y}"/></prov:{kind}>'
            for kind, x, y in links
        )
        root = f'<prov:document xmlns:prov="{PROV}" xmlns:ex="urn:x:">'
        return "\n".join([root, *lines, "</prov:document>"])
    content = {"prefix": {"ex": "urn:x:"}}
    for index, (kind, *ends) in enumerate(links):
        fields = {f"prov:{role}": f"ex:{end}" for role, end in zip(ROLES[kind], ends, strict=True)}
        content.setdefault(kind, {})[f"_:r{index}"] = fields
    return json.dumps(content)


def work(text):
    document = parse(text)
    checked = check(document)
    assert not checked.violations
    find_gaps(checked.records, document.prefixes)
    edges = edges_of(checked.records)
    edges.remove(max(edges))
    found = Reference(TrueGraph(document), ["ex:e0"]).compare(edges, names_of(checked.records))
    assert 0 < found.recall < 1


def measure(records, format, derivations_only):
    work(write(links(9, False), format))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    text = write(links(records, derivations_only), format)
    start = time.process_time()
    work(text)
    seconds = time.process_time() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    formats = ["provn", "json", "xml", "turtle"]
    parser.add_argument("--formats", nargs="+", default=formats, choices=formats)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    sizes, depth = ((100, 1000), 500) if arguments.quick else ((1000, 10_000, 100_000), 50_000)
    runs = [(size, format, False) for format in arguments.formats for size in sizes]
    rows = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for records, format, chain in [*runs, (depth, arguments.formats[0], True)]:
            seconds, kilobytes = pool.submit(measure, records, format, chain).result()
            name = format + ", one chain of derivations" * chain
            each = f"{1e6 * seconds / records:.0f}", f"{kilobytes / records:.1f}"
            rows.append((name, f"{records:,}", f"{seconds:.2f}", *each))
    header = ("format", "records", "CPU s", "CPU \N{MICRO SIGN}s a record", "KB a record")
    (print if arguments.quick else publish)("mouseion-scaling", header, rows)


if __name__ == "__main__":
    main()
