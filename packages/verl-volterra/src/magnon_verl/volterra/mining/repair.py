"""`repair` tasks: a fault is planted, and the model mends it from its symptom."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from magnon_verl.volterra.mining.faults import Fault, faults
from magnon_verl.volterra.mining.prompts import site_task
from magnon_verl.volterra.mining.sites import ASSIGNMENT, BODY, Site, sites
from magnon_verl.volterra.mining.workbench import MinedTask, Streams, Workbench
from magnon_verl.volterra.verilog.tokens import without_comments

_FAULTS_PER_SITE = 3


def repair_tasks(bench: Workbench) -> Streams:
    """A stream of tasks for each level."""
    return [_tasks(bench, level) for level in bench.options.levels]


def _tasks(bench: Workbench, level: int) -> Iterator[MinedTask | None]:
    """Every site gets one fault before any gets a second."""
    rng = bench.rng(f"repair/{level}")
    found = sites(bench.module, level)
    rng.shuffle(found)
    planted = (
        [(site, fault) for fault in faults(bench.module, site, rng)[:_FAULTS_PER_SITE]]
        for site in found[: 4 * bench.options.per_module]
    )
    for turn in zip_longest(*planted):
        for site, fault in filter(None, turn):
            parsed, edit = bench.module.parsed, [(fault.where, fault.text)]
            faulty = parsed.edited(edit, parsed.extent(site.lines))
            # A fault can lie among the ports' declarations, outside the body.
            is_inside = site.hole.filled(faulty) == parsed.edited(edit)
            if is_inside and _shown(bench, site, fault, faulty, ""):
                yield _task(bench, site, fault, faulty)


def _task(bench: Workbench, site: Site, fault: Fault, faulty: str) -> MinedTask | None:
    symptom = bench.symptom(site.hole.filled(faulty))
    task = _shown(bench, site, fault, faulty, symptom) if symptom else None
    if task and bench.needs_work(site) and bench.refutes_the_echo(site, task.prompt):
        return task
    return None


def _shown(
    bench: Workbench, site: Site, fault: Fault, faulty: str, symptom: str
) -> MinedTask | None:
    name = bench.module.name
    # An emptied line would show where a statement is missing.
    faulty = re.sub(r"\n +(?=\n|\Z)", "", faulty)
    if site.level == ASSIGNMENT:
        wanted = f"Write the faulty statement correctly, in a code block. It is from `{name}`."
        faulty = f"{' '.join(without_comments(faulty).split())} // FAULTY"
    elif site.level == BODY:
        wanted = (
            f"The Verilog module `{name}` has one fault. Give the whole corrected module in a "
            "code block."
        )
    else:
        wanted = (
            f"The Verilog module `{name}` has one fault, between the two marks. Give only the "
            "corrected code that belongs between them, in a code block."
        )
        faulty = f"// FAULT BELOW\n{faulty}\n// FAULT ABOVE"
    if bench.options.context_chars and len(symptom) > bench.options.context_chars / 3:
        symptom = re.split(r",? (?:when|after|with|at|in) |[.:]\s", symptom)[0] + "."
    return site_task(bench, site, wanted, faulty, f"Symptom: {symptom}", {"family": fault.family})
