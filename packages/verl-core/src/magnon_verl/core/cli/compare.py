"""`magnon-verl compare`."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from magnon_verl.core.cli.search_options import By
from magnon_verl.core.cli.terminal import one_line, side_by_side, table
from magnon_verl.core.evaluation import comparison
from magnon_verl.core.evaluation.comparison import Change, Comparison, Difference
from magnon_verl.core.evaluation.measurement import measure
from magnon_verl.core.evaluation.showing import shortened
from magnon_verl.core.evaluation.tags import tags_to_list
from magnon_verl.core.evaluation.transcripts import Samples
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.runs.records import HELD_OUT

app = typer.Typer()

_LISTED, _MOST_CHARS = 10, 600


@app.command()
def compare(
    a: Annotated[
        str, typer.Argument(help="An evaluation's folder, a run, or RUN@STEP (also first, best).")
    ],
    b: Annotated[
        str | None, typer.Argument(help="The same. Without it, a run's first and last validation.")
    ] = None,
    split: Annotated[str, typer.Option(help="Of a run: test, or a validation set.")] = HELD_OUT,
    by: By = None,
    show: Annotated[
        int, typer.Option(min=0, help="Print both answers to this many gains, and losses.")
    ] = 1,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", "--html", help="Also write this HTML page.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Say whether B passes more than A, and on what, pairing their answers by task."""
    if b is None:
        if not Path(a).expanduser().is_dir() or not Samples(Path(a)).run:
            raise InputError(f"Give a second evaluation or run to compare {a} with.")
        a, b = f"{a}@first", f"{a}@last"
    first, second = measure(a, split), measure(b, split)
    if split != HELD_OUT and not (first.source.run or second.source.run):
        raise InputError("--split chooses among a run's validation sets, and neither is a run.")
    found = comparison.compare(first, second)
    tags = tags_to_list(found.by_tag, by)
    if output:
        from magnon_verl.core.report import render_comparison

        with replacing(output) as page:
            page.write(render_comparison(first, second, found, tags))
        print(f"Wrote {output}.", file=sys.stderr)
    if as_json:
        print(found.model_dump_json())
        return
    parts = [_headline(found), *(_by_tag(name, found.by_tag[name]) for name in tags)]
    for title, ids in (("Gained", found.gained), ("Lost", found.lost)):
        more = ", ..." if len(ids) > _LISTED else ""
        listed = f": {', '.join(ids[:_LISTED])}{more}" if ids else ""
        parts.append(one_line(f"{title} {len(ids)}{listed}"))
        parts += [_both_answers(comparison.change(first, second, id)) for id in ids[:show]]
    print("\n\n".join(parts))


def _headline(found: Comparison) -> str:
    sides = zip("AB", (found.a, found.b), found.names, found.models, strict=True)
    tasks = f"{found.tasks} tasks" + (f" of {found.origins} origins" if found.origins else "")
    lines = [
        table([(label, f"{rate:6.1%}", name, model) for label, rate, name, model in sides]),
        f"B - A: {found.points} points (95% interval {found.bounds}) on {tasks}.",
        found.conclusion,
    ]
    return "\n".join(lines + [one_line(f"Note: {caveat.text}") for caveat in found.caveats])


def _by_tag(name: str, values: dict[str, Difference]) -> str:
    rows = [
        (f"  {value}", str(d.tasks), f"{d.a:.1%}", f"{d.b:.1%}", d.points, d.bounds, d.verdict)
        for value, d in values.items()
    ]
    return table([(name, "tasks", "A", "B", "B - A", "95% interval", ""), *rows])


def _both_answers(found: Change) -> str:
    columns = []
    for label, count, answer in zip("AB", found.counts, found.answers, strict=True):
        said = answer.response if isinstance(answer.response, str) else "\n".join(answer.response)
        lines = [f"{label} passes {count}. This one: {answer.reason}", shortened(said, _MOST_CHARS)]
        lines += [f"Feedback: {shortened(answer.feedback, _MOST_CHARS)}"] if answer.feedback else []
        columns.append("\n".join(lines))
    width = shutil.get_terminal_size((100, 24)).columns
    return f"{one_line(found.task_id)}\n{side_by_side(columns[0], columns[1], width)}"
