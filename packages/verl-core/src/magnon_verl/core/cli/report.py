"""`magnon-verl report`."""

from pathlib import Path
from typing import Annotated

import typer

from magnon_verl.core.cli import search_options as options
from magnon_verl.core.evaluation.transcripts import Query, Samples
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.report import render_evaluation, render_report
from magnon_verl.core.runs import RunDirectory

app = typer.Typer()


@app.command()
def report(
    run_dir: options.Folder,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The file to write.", show_default="report.html in the folder"
        ),
    ] = None,
    by: options.By = None,
    tasks: options.Tasks = None,
    tags: options.TagValues = None,
    steps: options.Steps = None,
    statuses: options.Statuses = None,
    reasons: options.Reasons = None,
    text: options.Text = "",
    splits: options.Splits = None,
) -> None:
    """Write one HTML page that explains a run or an evaluation, and print its path.

    The options from --task on choose the answers that the page holds. Its figures are of all.
    """
    source = Samples(run_dir)
    query = options.parse_query(tasks, tags, steps, statuses, reasons, text, splits)
    search = None if query == Query() else query
    if source.run:
        page = render_report(RunDirectory(run_dir), search, by)
    else:
        page = render_evaluation(run_dir, search, by)
    file = output or source.path / "report.html"
    with replacing(file) as stream:
        stream.write(page)
    print(file)
