"""`magnon-verl transcripts`."""

import json
import sys
from collections import Counter
from itertools import islice
from typing import Annotated

import typer

from magnon_verl.core.cli import search_options as options
from magnon_verl.core.cli.terminal import indented, one_line, table
from magnon_verl.core.evaluation.transcripts import Samples, Transcript
from magnon_verl.core.protocol.verdict import Status

app = typer.Typer()

_SHOWN, _MOST_CHARS = 10, 2000


@app.command()
def transcripts(
    folder: options.Folder,
    tasks: options.Tasks = None,
    tags: options.TagValues = None,
    steps: options.Steps = None,
    statuses: options.Statuses = None,
    reasons: options.Reasons = None,
    text: options.Text = "",
    splits: options.Splits = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, help="The most to print; 0 for all.", show_default="10; all as JSON"),
    ] = None,
    count: Annotated[bool, typer.Option("--count", help="Only count them, by reason.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long texts.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
) -> None:
    """Print the samples that fit every option. Repeat an option to allow several values."""
    source = Samples(folder)
    found = source.search(options.parse_query(tasks, tags, steps, statuses, reasons, text, splits))
    if count:
        counts = Counter((split, sample.status, sample.reason) for split, sample in found)
        _print_counts(counts, as_json)
        return
    most = (None if as_json else _SHOWN) if limit is None else limit or None
    shown = 0
    for split, sample in islice(found, most):
        transcript = source.transcript(sample, split)
        print(transcript.model_dump_json() if as_json else _in_words(transcript, full))
        shown += 1
    if not shown:
        print("No sample fits.", file=sys.stderr)
    elif next(found, None):
        print(f"These are the first {shown}. See --limit and --count.", file=sys.stderr)


def _print_counts(counts: Counter[tuple[str, Status, str]], as_json: bool) -> None:
    names = ("samples", "split", "status", "reason")
    rows = [(number, *key) for key, number in counts.most_common()]
    if as_json:
        by_reason = [dict(zip(names, row, strict=True)) for row in rows]
        print(json.dumps({"samples": counts.total(), "by_reason": by_reason}))
    else:
        cells = [(str(number), *key) for number, *key in rows]
        print(table([names, *cells, (str(counts.total()), "in all", "", "")]))


def _in_words(found: Transcript, full: bool) -> str:
    facts = [found.task_id, f"{found.status} ({found.reason})"]
    if found.step is not None:
        facts.append(f"{found.split}, step {found.step}")
    if found.score is not None:
        facts.append(f"score {found.score:.2f}")
    facts += [f"{name}={value}" for name, value in found.tags.items()]
    parts = [(message.role, message.content) for message in found.messages]
    parts += [("feedback", found.feedback)] if found.feedback else []
    lines = [one_line("  ".join(facts))]
    for label, text in parts:
        lines += [f"  {one_line(label)}:", indented(text, None if full else _MOST_CHARS)]
    return "\n".join(lines) + "\n"
