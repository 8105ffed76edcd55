"""`magnon-verl eval`."""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from pydantic import JsonValue
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from magnon_verl.core.cli.scoring_options import (
    NoCache,
    Router,
    Set,
    Timeout,
    Workers,
    reward_settings,
)
from magnon_verl.core.cli.search_options import By
from magnon_verl.core.cli.terminal import table
from magnon_verl.core.episodes.live import Episodes
from magnon_verl.core.episodes.search import require_snapshots
from magnon_verl.core.evaluation.evaluate import Evaluator
from magnon_verl.core.evaluation.local import LocalPolicy
from magnon_verl.core.evaluation.policy import Policy, Sampling
from magnon_verl.core.evaluation.results import Estimate, Result, ResultFolder, Summary, summarise
from magnon_verl.core.evaluation.server import ServerPolicy
from magnon_verl.core.evaluation.statistics import usual_ks
from magnon_verl.core.evaluation.tags import TagRate, group_by_tag, tags_to_list
from magnon_verl.core.machinery.options import parse_assignments
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.protocol.errors import InputError, MagnonError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.scoring.connect import connect
from magnon_verl.core.scoring.multi_turn.planning import in_env
from magnon_verl.core.scoring.scorer import Scorer, checked

app = typer.Typer()


@app.command("eval")
def evaluate(
    tasks: Annotated[str, typer.Argument(help="The task file.")],
    model: Annotated[
        str | None, typer.Option(help="A model's folder or hub id, or its name on the server.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="An OpenAI-compatible server.")] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The folder to write or resume.", show_default="new, in evals/"
        ),
    ] = None,
    samples: Annotated[
        int | None,
        typer.Option("--samples", "-n", min=1, help="For each task.", show_default="the largest k"),
    ] = None,
    k: Annotated[
        list[int] | None,
        typer.Option("--k", "-k", min=1, help="Repeatable.", show_default="1, 2, 4, ... samples"),
    ] = None,
    temperature: Annotated[float, typer.Option(min=0, max=100, help="0 is greedy.")] = 1.0,
    top_p: Annotated[
        float, typer.Option(min=1e-6, max=1, help="Sample from this much of the probability.")
    ] = 1.0,
    max_tokens: Annotated[int, typer.Option(min=1, help="For one turn.")] = 1024,
    seed: Annotated[int, typer.Option(help="The same seed samples the same answers.")] = 0,
    system_prompt: Annotated[
        str | None, typer.Option(help="A system message. It goes in front of a task's own.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first tasks.")] = None,
    env: Annotated[str | None, typer.Option(help="Play every task in this environment.")] = None,
    reflect: Annotated[
        bool, typer.Option("--reflect", help="The model restates feedback in its own words.")
    ] = False,
    search: Annotated[
        int, typer.Option(min=0, help="Make each sample a tree search of this many turns.")
    ] = 0,
    concurrency: Annotated[int, typer.Option(min=1, help="Chats with the model at once.")] = 16,
    retries: Annotated[
        int, typer.Option(min=0, help="Of a failed request. Waiting out status 429 uses none.")
    ] = 5,
    api_key_env: Annotated[
        str, typer.Option(help="The variable that holds the server's key.")
    ] = "OPENAI_API_KEY",
    request: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Another field of each request.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    by: By = None,
    workers: Workers = None,
    timeout: Timeout = None,
    no_cache: NoCache = False,
    router: Router = None,
    settings: Set = None,
) -> None:
    """Measure pass@k, and save every transcript. Exit status 1 if any verdict is an `error`."""
    samples = samples or max(k or [1])
    ks = k or usual_ks(samples)
    if max(ks) > samples:
        raise InputError(f"pass@{max(ks)} needs --samples {max(ks)} or more.")
    if search and reflect:
        raise InputError("Choose one of --search and --reflect.")
    sampling = Sampling(temperature, top_p, max_tokens, seed)
    extra, by_name = parse_assignments(request or ()), reward_settings(settings)
    policy: Policy
    if base_url:
        key = os.environ.get(api_key_env, "").strip()
        policy = ServerPolicy(
            base_url, model, sampling, api_key=key, retries=retries, extra_body=extra
        )
    elif model and not extra:
        policy = LocalPolicy(model, sampling)
    else:
        raise InputError("--request needs --base-url." if model else "Give --model or --base-url.")
    setup: dict[str, JsonValue] = {**asdict(sampling), "reflect": reflect, "search": search}
    setup |= {"request": extra, "timeout": timeout, "set": parse_assignments(settings or ())}
    setup["system_prompt"] = system_prompt or None
    with ExitStack() as stack:
        scorer = Scorer(workers=workers, timeout_s=timeout, settings=by_name, cache=not no_cache)
        stack.enter_context(scorer)
        backend = connect(
            router, workers=workers, timeout_s=timeout, settings=by_name, cache=not no_cache
        )
        stack.enter_context(backend)
        rows = _rows(tasks, env, limit, bool(search))
        for where, row in rows:
            list(checked([(where, row)], scorer if row.env else backend))
        tags_to_list(group_by_tag({row.id: row.tags for _, row in rows}), by)
        episodes = stack.enter_context(Episodes(scorer))
        evaluator = Evaluator(
            policy, sampling, backend, episodes, concurrency, reflect, search, system_prompt
        )
        summary = asyncio.run(_run(evaluator, [row for _, row in rows], samples, ks, setup, output))
    print(summary.model_dump_json() if as_json else _in_words(summary, by))
    raise typer.Exit(1 if "error" in summary.statuses else 0)


def _rows(
    tasks: str, env: str | None, limit: int | None, search: bool
) -> list[tuple[str, TaskRow]]:
    rows = []
    for where, row in read_tasks(tasks):
        rows.append((where, row := in_env(row, env) if env else row))
        if row.env is None and not row.messages:
            raise InputError(f"{where}: prompt: a model cannot answer a task without one.")
        if search:
            require_snapshots(row)
        if len(rows) == limit:
            break
    if not rows:
        raise InputError(f"{tasks} holds no tasks.")
    return rows


async def _run(
    evaluator: Evaluator,
    rows: Sequence[TaskRow],
    samples: int,
    ks: Sequence[int],
    setup: dict[str, JsonValue],
    output: Path | None,
) -> Summary:
    try:
        setup = {"model": await evaluator.policy.identify(), **setup}
        with ResultFolder(output or _new_folder(), setup, _versions(evaluator, rows)) as folder:
            done = folder.resume(rows)
            wanted = [(row, n) for row in rows for n in range(samples) if (row.id, n) not in done]
            total, console = len(rows) * samples, Console(stderr=True)
            print(
                f"{len(wanted)} of {total} samples to take. Resume with: -o {folder.path}",
                file=sys.stderr,
            )
            columns = (*Progress.get_default_columns(), MofNCompleteColumn())
            with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
                bar = progress.add_task("Sampling", total=total, completed=total - len(wanted))

                def store(result: Result) -> None:
                    if isinstance(evaluator.policy, ServerPolicy):
                        folder.note_server_sampling(evaluator.policy.client.sampling_in_force())
                    folder.add(result)
                    progress.advance(bar)

                await evaluator.run(wanted, store)
            ids = {row.id for row in rows}
            asked = (r for r in folder.results() if r.task_id in ids and r.sample < samples)
            folder.finish(summary := summarise(asked, ks))
            return summary
    finally:
        await evaluator.policy.close()


def _versions(evaluator: Evaluator, rows: Sequence[TaskRow]) -> dict[str, dict[str, str]]:
    """For `compare`. A reward that cannot give its version will show its fault in the verdicts."""
    try:
        return evaluator.backend.versions(sorted({name for row in rows for name in row.weights}))
    except MagnonError:
        return {}


def _new_folder() -> Path:
    try:
        Path("evals").mkdir(exist_ok=True)
        made = tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir="evals")
    except OSError as error:
        raise InputError(f"Cannot write to evals/: {error.strerror}. Use -o.") from None
    return Path("evals", Path(made).name)


def _in_words(summary: Summary, by: list[str] | None) -> str:
    lines = {label: _estimate(found) for label, found in summary.estimates.items()}
    if summary.mean_score is not None:
        lines["mean score"] = f"{summary.mean_score:.3f}"
    lines |= {f"  {name}": f"{mean:.3f}" for name, mean in summary.components.items()}
    lines["samples"] = f"{summary.samples} on {summary.tasks} tasks: {_counts(summary.statuses)}"
    if summary.reasons:
        lines["not passed"] = _counts(summary.reasons)
    if summary.truncated:
        lines["out of tokens"] = str(summary.truncated)
    if summary.mean_policy_calls > 1:
        lines["turns sampled"] = f"{summary.mean_policy_calls:.1f} for each sample"
    parts = [table(list(lines.items()))]
    for name in tags_to_list(summary.by_tag, by):
        rates = summary.by_tag[name].items()
        rows = [(f"  {value}", str(rate.tasks), _estimate(rate)) for value, rate in rates]
        parts.append(table([(name, "tasks", "pass@1"), *rows]))
    return "\n\n".join(parts)


def _estimate(found: Estimate | TagRate) -> str:
    return f"{found.value:.3f}  (95% interval {found.low:.3f} to {found.high:.3f})"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())
