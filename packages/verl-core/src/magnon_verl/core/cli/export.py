"""`magnon-verl export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.runs.export import Dtype, export_model

app = typer.Typer()


@app.command()
def export(
    run_dir: Annotated[Path, typer.Argument(help="A run directory: live, finished or crashed.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new or empty folder.")],
    step: Annotated[
        int | None, typer.Option(help="The checkpoint to export.", show_default="the latest")
    ] = None,
    dtype: Annotated[
        Dtype | None, typer.Option(help="Round the weights to this.", show_default="as trained")
    ] = None,
) -> None:
    """Write weights, tokenizer and a model card for transformers. LoRA adapters are merged in."""
    checkpoint = export_model(RunDirectory(run_dir), output, step, dtype)
    print(f"Exported the model after step {checkpoint.step}.", file=sys.stderr)
    print(output)
