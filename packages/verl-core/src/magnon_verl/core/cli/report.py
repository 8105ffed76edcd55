"""`magnon-verl report`."""

from pathlib import Path
from typing import Annotated

import typer

from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.report import render_report
from magnon_verl.core.runs import RunDirectory

app = typer.Typer()


@app.command()
def report(
    run_dir: Annotated[Path, typer.Argument(help="A run directory: live, finished or crashed.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The file to write.", show_default="RUN_DIR/report.html"
        ),
    ] = None,
) -> None:
    """Write one HTML page with curves, a diagnosis and sample answers, and print its path."""
    run = RunDirectory(run_dir)
    page, file = render_report(run), output or run.path / "report.html"
    with replacing(file) as stream:
        stream.write(page)
    print(file)
