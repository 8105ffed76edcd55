"""The options that choose among the samples of a run or an evaluation."""

import re
from pathlib import Path
from typing import Annotated, get_args

import typer

from magnon_verl.core.evaluation.transcripts import Query
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.verdict import Status

Folder = Annotated[
    Path, typer.Argument(help="A run directory (live, finished or crashed), or an evaluation's.")
]
Tasks = Annotated[
    list[str] | None, typer.Option("--task", help="A task's id. * and ? are wildcards.")
]
TagValues = Annotated[
    list[str] | None, typer.Option("--tag", metavar="NAME=VALUE", help="Tasks with this tag.")
]
Steps = Annotated[str | None, typer.Option("--step", help="A step, or a range: 10-20, 10-, -20.")]
Statuses = Annotated[
    list[str] | None, typer.Option("--status", help="pass, fail, timeout or error.")
]
Reasons = Annotated[list[str] | None, typer.Option("--reason", help="A verdict's reason.")]
Text = Annotated[str, typer.Option(help="In the prompt, answer or feedback, in any letter case.")]
Splits = Annotated[
    list[str] | None,
    typer.Option("--split", help="train, test or a validation set.", show_default="all"),
]
By = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TAG", help="Give pass rates by this tag.", show_default="those with few values"
    ),
]


def parse_query(
    tasks: list[str] | None,
    tags: list[str] | None,
    steps: str | None,
    statuses: list[str] | None,
    reasons: list[str] | None,
    text: str,
    splits: list[str] | None,
) -> Query:
    """The search that these options ask for."""
    values: dict[str, list[str]] = {}
    for given in tags or ():
        name, equals, value = given.partition("=")
        if not (name and equals):
            raise InputError(f"--tag {given}: write NAME=VALUE, as in level=2.")
        values.setdefault(name, []).append(value)
    if unknown := [status for status in statuses or () if status not in get_args(Status)]:
        raise InputError(f"--status {unknown[0]}: choose among {', '.join(get_args(Status))}.")
    return Query(
        tasks or (), values, parse_steps(steps), statuses or (), reasons or (), text, splits or ()
    )


def parse_steps(given: str | None) -> range | None:
    """The steps that `--step` names. A range includes both of its ends."""
    if given is None:
        return None
    found = re.fullmatch(r"(\d{0,15})(-?)(\d{0,15})", given.replace(" ", ""))
    if found and (found[1] or found[3]):
        first = int(found[1] or 0)
        last = int(found[3] or 10**15) if found[2] else first
        if first <= last:
            return range(first, last + 1)
    raise InputError(f"--step {given}: give a step, or a range such as 10-20, 10- or -20.")
