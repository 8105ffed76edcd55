"""`magnon-verl score`."""

import sys
from collections import Counter
from typing import Annotated

import typer

from magnon_verl.core.cli.scoring_options import (
    NoCache,
    Router,
    Set,
    Timeout,
    Workers,
    reward_settings,
)
from magnon_verl.core.data.unread_fields import warning_of_unread_fields
from magnon_verl.core.machinery.readers import read_samples
from magnon_verl.core.machinery.writing import print_line
from magnon_verl.core.scoring.connect import connect
from magnon_verl.core.scoring.scorer import checked

app = typer.Typer()


@app.command()
def score(
    file: Annotated[str, typer.Argument(help="Task rows with a `response` each; - for stdin.")],
    tasks: Annotated[str | None, typer.Option(help="The tasks that `task_id` refers to.")] = None,
    workers: Workers = None,
    timeout: Timeout = None,
    no_cache: NoCache = False,
    router: Router = None,
    settings: Set = None,
) -> None:
    """Print one verdict per line, in input order. Exit status 1 if any verdict is an `error`."""
    counts: Counter[str] = Counter()
    with connect(
        router,
        workers=workers,
        timeout_s=timeout,
        settings=reward_settings(settings),
        cache=not no_cache,
    ) as scorer:
        samples = warning_of_unread_fields(checked(read_samples(file, tasks), scorer))
        for verdict in scorer.score_all(samples):
            print_line(verdict.model_dump_json())
            counts[verdict.status] += 1
    summary = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    print(summary or f"{file} holds no rows.", file=sys.stderr)
    raise typer.Exit(1 if counts["error"] else 0)
