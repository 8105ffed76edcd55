"""`magnon-verl recheck`."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from random import Random
from typing import Annotated

import typer
from pydantic import JsonValue

from magnon_verl.core.cli.scoring_options import NoCache, Router, Set, Workers
from magnon_verl.core.cli.search_options import Folder, Steps, parse_steps
from magnon_verl.core.cli.terminal import one_line
from magnon_verl.core.evaluation.recheck import Rechecker, RecheckTally
from magnon_verl.core.evaluation.reservoir import Reservoir
from magnon_verl.core.evaluation.results import TASKS, read_manifest
from magnon_verl.core.evaluation.transcripts import EVALUATION, Query, Samples, Stored
from magnon_verl.core.machinery.options import parse_assignments, parse_options
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.recipes.steering import StricterJudge, by_reward
from magnon_verl.core.runs.directory import recheck_file
from magnon_verl.core.runs.records import DURING_TRAINING, TRAIN

app = typer.Typer()

_LISTED = 5


@app.command()
def recheck(
    folder: Folder,
    reward: Annotated[str | None, typer.Option(help="Judge with this reward instead.")] = None,
    field: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Change a field of each task: require_proof=true."),
    ] = None,
    tasks: Annotated[
        str | None, typer.Option(help="A task file with the same ids and stricter tests.")
    ] = None,
    settings: Set = None,
    limit: Annotated[
        int, typer.Option(min=0, help="Passes to judge again, drawn at random; 0 for all.")
    ] = 1000,
    steps: Steps = None,
    split: Annotated[
        str | None, typer.Option(help="Of a run: test, or a validation set.", show_default="train")
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses the passes, and the new stimulus.")] = 0,
    name: Annotated[str, typer.Option(help="The findings replace any of this name.")] = "recheck",
    as_json: Annotated[bool, typer.Option("--json", help="Print the counts as JSON.")] = False,
    workers: Workers = None,
    no_cache: NoCache = False,
    router: Router = None,
) -> None:
    """Judge passes again, more strictly, for `report` to show. Exit status 1 if any fails now."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or name == DURING_TRAINING:
        raise InputError(f"--name {name}: use letters, digits and dashes, and not `training`.")
    source = Samples(folder)
    (split,) = source.splits([split or (TRAIN if source.run else EVALUATION)])
    if not (rows := source.tasks(split)):
        remedy = "" if source.run else f" Run its `eval` command again, which adds {TASKS}."
        raise InputError(f"{folder} has no copy of its tasks.{remedy}")
    first_settings, judge = _first_judge(source)
    given: dict[str, JsonValue] = {"reward": reward, "tasks": tasks}
    given |= {"task": parse_assignments(field or ()), "settings": parse_assignments(settings or ())}
    if any(given.values()):
        judge = parse_options(StricterJudge, given, "the stricter judge")
    checker = Rechecker(rows.values(), first_settings, judge, seed)
    query = Query(statuses=["pass"], steps=parse_steps(steps), splits=[split])
    drawn: Reservoir[Stored] = Reservoir(limit or None, Random(seed))
    for _, sample in source.search(query):
        if checker.is_stricter_on(sample.task_id):
            drawn.add(sample)
    if not drawn.seen:
        raise InputError(f"{folder} has no passes that this judge could look at.")
    passes = sorted(drawn.items, key=lambda sample: sample.step or 0)
    with checker.connect(router, workers, cache=not no_cache) as backend:
        findings = [f.model_copy(update={"split": split}) for f in checker.check(passes, backend)]
    with replacing(recheck_file(source.path, name)) as file:
        file.writelines(finding.model_dump_json() + "\n" for finding in findings)
    tally = RecheckTally.of(findings)
    print(json.dumps(_figures(tally, drawn.seen)) if as_json else _in_words(tally, drawn.seen))
    raise typer.Exit(1 if tally.overturned or not tally.decided else 0)


def _first_judge(source: Samples) -> tuple[Mapping[str, Mapping[str, JsonValue]], StricterJudge]:
    """The settings that the samples were scored with, and the stricter judge of a run's recipe."""
    if source.run:
        recipe = Recipe.model_validate(source.run.info().recipe)
        return recipe.scoring_settings, recipe.recheck
    given = read_manifest(source.path).setup.get("set")
    return by_reward(given if isinstance(given, dict) else {}), StricterJudge()


def _figures(tally: RecheckTally, passes: int) -> dict[str, object]:
    return {
        "passes": passes,
        "upheld": tally.upheld,
        "overturned": tally.overturned,
        "undecided": tally.undecided.total(),
        "share": tally.share,
        "tasks": dict(tally.tasks.most_common()),
    }


def _in_words(tally: RecheckTally, passes: int) -> str:
    lines = [f"Judged {tally.decided + tally.undecided.total()} of {passes} passes again."]
    lines.append(tally.in_words)
    if tally.tasks:
        lines.append(f"Most often on: {_commonest(tally.tasks)}.")
        lines.append("`magnon-verl report` shows the answers.")
    return "\n".join(map(one_line, lines))


def _commonest(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.most_common(_LISTED))
