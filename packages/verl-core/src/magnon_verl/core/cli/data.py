"""`magnon-verl data`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from magnon_verl.core.bridges.nemo_gym import write_nemo_gym_rows
from magnon_verl.core.data.generate import generate, write_splits
from magnon_verl.core.data.importing import import_rows
from magnon_verl.core.data.split import hold_out
from magnon_verl.core.evaluation.results import read_results
from magnon_verl.core.evaluation.selection import Selector
from magnon_verl.core.machinery.options import parse_assignments
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.machinery.readers.verl_rows import write_verl_parquet
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError, MagnonError

app = typer.Typer(help="Make, split, filter and export task files.", no_args_is_help=True)

Options = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="The plugin's own options.")
]


@app.command("generate")
def generate_tasks(
    name: Annotated[str, typer.Argument(help="A generator; see `magnon-verl list`.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")],
    options: Options = None,
    train_size: Annotated[int, typer.Option(min=0, help="How many tasks to train on.")] = 1000,
    test_size: Annotated[int, typer.Option(min=0, help="How many tasks to hold out.")] = 100,
    seed: Annotated[int, typer.Option(help="The seed that the tasks are drawn from.")] = 0,
    multi_turn: Annotated[
        bool, typer.Option("--multi-turn", help="Rows for the environment of this name.")
    ] = False,
) -> None:
    """Write train.jsonl and test.jsonl: no overlap, and a solution in every row."""
    given = parse_assignments(options or ()) | ({"multi_turn": True} if multi_turn else {})
    rows = generate(name, train_size=train_size, test_size=test_size, seed=seed, options=given)
    files = write_splits(rows, output)
    _note(f"Wrote {train_size} tasks to {files.train} and {test_size} to {files.test}.")


@app.command("import")
def import_tasks(
    name: Annotated[str, typer.Argument(metavar="FORMAT", help="See `magnon-verl list`.")],
    path: Annotated[Path, typer.Argument(help="The file or folder to read.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The task file to write.")],
    options: Options = None,
) -> None:
    """Make task rows of a benchmark, a training set, or your own sources."""
    count = 0
    with replacing(output) as file:
        for row in import_rows(name, path, parse_assignments(options or ()), _note):
            file.write(row.to_json() + "\n")
            count += 1
    _note(f"Wrote {count} tasks to {output}.")


@app.command("split")
def split_tasks(
    tasks: Annotated[str, typer.Argument(help="The task file.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")],
    test_size: Annotated[
        int, typer.Option(min=1, help="How many tasks to hold out, up to a fifth of all.")
    ] = 200,
) -> None:
    """Write train.jsonl and test.jsonl, with all tasks of one `tags.origin` on one side."""
    splits = hold_out([row for _, row in read_tasks(tasks)], test_size)
    train, test = len(splits["train"]), len(splits["test"])
    if not train or not test:
        raise InputError(f"{tasks} cannot be split: its tasks have fewer than two origins.")
    files = write_splits(((name, row) for name, rows in splits.items() for row in rows), output)
    _note(f"Wrote {train} tasks to {files.train} and {test} to {files.test}.")


@app.command("filter")
def filter_tasks(
    tasks: Annotated[str, typer.Argument(help="The task file that was evaluated.")],
    results: Annotated[list[Path], typer.Option(help="An `eval` folder; repeat to pool several.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The task file to write.")],
    min_pass_rate: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, show_default="above 0", help="Keep tasks that pass at least this often."
        ),
    ] = None,
    max_pass_rate: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, show_default="below 1", help="Keep tasks that pass at most this often."
        ),
    ] = None,
    solutions: Annotated[
        bool, typer.Option("--solutions", help="Make each task's best pass its solution.")
    ] = False,
    env: Annotated[str | None, typer.Option(help="As given to `eval`.")] = None,
) -> None:
    """Keep the tasks that a model sometimes solves."""
    found = (result for path in results for result in read_results(path))
    selector = Selector(found, min_rate=min_pass_rate, max_rate=max_pass_rate, solutions=solutions)
    with replacing(output) as file:
        for _, row in read_tasks(tasks):
            if kept := selector.select(row, env):
                file.write(kept.to_json() + "\n")
        counts = ", ".join(f"{count} {fate}" for fate, count in selector.counts.most_common())
        if not selector.counts["kept"]:
            raise MagnonError(
                f"No task is kept ({counts or 'there are none'}), so {output} was not written. "
                "Take more samples with `eval --samples`, or widen the range of pass rates."
            )
    _note(f"Wrote {output}: {counts}.")


class ExportFormat(StrEnum):
    """The trainer that reads the file."""

    VERL = "verl"
    NEMO_GYM = "nemo-gym"


@app.command("export")
def export_tasks(
    tasks: Annotated[list[str], typer.Argument(help="Task files, of any mix of rewards.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    format: Annotated[
        ExportFormat, typer.Option(help="The trainer that will read it.")
    ] = ExportFormat.VERL,
) -> None:
    """Write tasks as Parquet for stock VeRL, or as JSON Lines for NeMo Gym."""
    write = write_nemo_gym_rows if format == ExportFormat.NEMO_GYM else write_verl_parquet
    count = write((found for file in tasks for found in read_tasks(file)), output)
    _note(f"Wrote {count} tasks to {output}.")


def _note(text: str) -> None:
    print(text, file=sys.stderr)
