"""`fill` tasks: code is removed, and the model writes it from what surrounds it."""

import re
from collections.abc import Iterator

from magnon_verl.volterra.mining.prompts import site_task
from magnon_verl.volterra.mining.sites import ASSIGNMENT, BODY, Site, sites
from magnon_verl.volterra.mining.workbench import EQUIV, MinedTask, Streams, Workbench
from magnon_verl.volterra.verilog.tokens import comments_in

MARK = "/* MISSING */"

# Longer bodies cannot be written, to the last cycle, from a header and its comments.
_MOST_BODY_LINES = 100
# With no comment, names are all that says what a body does.
_MOST_UNDESCRIBED_LINES = 12


def fill_tasks(bench: Workbench) -> Streams:
    """A stream of tasks for each level."""
    return [_tasks(bench, level) for level in bench.options.levels]


def fill_sites(bench: Workbench, level: int) -> list[Site]:
    """The sites of a level that can be written anew, in a seeded order."""
    found = [site for site in sites(bench.module, level) if _can_be_guessed(bench, site)]
    return bench.rng(f"fill/{level}").sample(found, len(found))


def fill_task(bench: Workbench, site: Site) -> MinedTask | None:
    """The task of writing one site, not yet checked. None if its prompt is too long."""
    name = bench.module.name
    indent = re.match(r" *", site.hole.text.lstrip("\n"))
    marked = f"{indent[0] if indent else ''}{MARK}"
    if site.level == ASSIGNMENT:
        remark = site.hole.text.split("\n")[-1].partition(";")[2]
        marked = f"{site.lead} {MARK};{remark}"
        wanted = f"Write the incomplete statement in full, in a code block. It is from `{name}`."
    elif site.level == BODY:
        wanted = f"Write the whole Verilog module `{name}`, with its missing body, in a code block."
    else:
        wanted = (
            f"Code is missing from the Verilog module `{name}`. Give only the code that takes the "
            "place of the mark, in a code block."
        )
    return site_task(bench, site, wanted, marked)


def _can_be_guessed(bench: Workbench, site: Site) -> bool:
    is_described = site.level != BODY or bench.module.comment or comments_in(site.hole.filled(""))
    most = _MOST_BODY_LINES if is_described else _MOST_UNDESCRIBED_LINES
    return site.hole.text.count("\n") < most


def _tasks(bench: Workbench, level: int) -> Iterator[MinedTask | None]:
    for site in fill_sites(bench, level):
        if level == BODY and bench.reward == EQUIV and fill_task(bench, site):
            # A header shows neither of these.
            bench = bench.changed(initial_values=False, reset_timing=False)
        if task := fill_task(bench, site):
            sound = bench.needs_work(site) and bench.refutes_the_echo(site, task.prompt)
            yield task if sound else None
