"""`magnon-verl audit`."""

import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from magnon_verl.core.cli.scoring_options import Set, Timeout, Workers, reward_settings
from magnon_verl.core.data.audit import Auditor, Finding
from magnon_verl.core.data.overlap import find_overlaps
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.scoring.scorer import Scorer, checked

app = typer.Typer()


@app.command()
def audit(
    tasks: Annotated[str, typer.Argument(help="The task file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per task.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the sound tasks here.")
    ] = None,
    min_kill: Annotated[
        float, typer.Option(min=0, max=1, help="The share of a task's mutants that must die.")
    ] = 0.9,
    mutants: Annotated[int, typer.Option(min=0, help="The most mutants to try per task.")] = 20,
    seed: Annotated[int, typer.Option(help="Chooses the mutants.")] = 0,
    against: Annotated[
        list[str] | None,
        typer.Option(help="A benchmark's task file, which no task may overlap; repeatable."),
    ] = None,
    min_overlap: Annotated[
        float, typer.Option(min=0.01, max=1, help="The share of wording that makes an overlap.")
    ] = 0.6,
    overlap_only: Annotated[
        bool, typer.Option("--overlap-only", help="Run no verifier: only --against.")
    ] = False,
    workers: Workers = None,
    timeout: Timeout = None,
    settings: Set = None,
) -> None:
    """List weak and broken tasks. Exit status 1 if any is unsound."""
    if overlap_only and not against:
        raise InputError("--overlap-only needs --against.")
    located = list(read_tasks(tasks)) if against else read_tasks(tasks)
    overlaps = _overlaps([row for _, row in located], against, min_overlap) if against else {}
    totals: Counter[str] = Counter()
    with (
        Scorer(
            workers=workers, timeout_s=timeout, settings=reward_settings(settings), cache=False
        ) as scorer,
        replacing(output) if output else nullcontext() as clean,
    ):
        auditor = Auditor(scorer, mutants=mutants, min_kill=min_kill, seed=seed)
        unchecked = (
            (row, Finding(id=row.id, sound=True, problems=(), verified=False)) for _, row in located
        )
        for row, finding in (
            unchecked if overlap_only else auditor.audit_all(checked(located, scorer))
        ):
            if row.id in overlaps:
                problems = (*finding.problems, *overlaps[row.id])
                finding = finding.model_copy(update={"sound": False, "problems": problems})
            if as_json or finding.problems or not (finding.verified or overlap_only):
                print(finding.model_dump_json() if as_json else _in_words(finding), flush=True)
            if clean and finding.sound:
                clean.write(row.to_json() + "\n")
            totals.update(tasks=1, sound=finding.sound, unverified=not finding.verified)
            totals.update(mutants=finding.mutants, killed=finding.killed)
        if not totals:
            raise InputError(f"{tasks} holds no tasks.")
    if overlap_only:
        conclusion = "tasks overlap no benchmark task."
    else:
        conclusion = (
            f"tasks are sound ({totals['unverified']:d} unverified). "
            f"{totals['killed']} of {totals['mutants']} mutants died."
        )
    print(f"{totals['sound']:d} of {totals['tasks']} {conclusion}", file=sys.stderr)
    raise typer.Exit(0 if totals["sound"] == totals["tasks"] else 1)


def _overlaps(rows: list[TaskRow], benchmarks: list[str], threshold: float) -> dict[str, list[str]]:
    problems: dict[str, list[str]] = {}
    for file in benchmarks:
        if not (benchmark := [row for _, row in read_tasks(file)]):
            raise InputError(f"{file} holds no tasks.")
        for found in find_overlaps(rows, benchmark, threshold):
            problem = f"overlaps_benchmark: {found.benchmark_id} in {file} ({found.how})"
            problems.setdefault(found.id, []).append(problem)
    return problems


def _in_words(finding: Finding) -> str:
    remarks = finding.problems or ("unverified: it has no solution",)
    return "\n".join(f"{finding.id}: {remark}" for remark in remarks)
