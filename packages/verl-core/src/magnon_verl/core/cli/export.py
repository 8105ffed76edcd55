"""`magnon-verl export`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.runs.export import Dtype, export_model

app = typer.Typer()


@app.command()
def export(
    run_dir: Annotated[Path, typer.Argument(help="A run directory: live, finished or crashed.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new or empty folder.")],
    step: Annotated[
        str | None,
        typer.Option(help="The checkpoint: a step, or `best`.", show_default="the latest"),
    ] = None,
    dtype: Annotated[
        Dtype | None, typer.Option(help="Round the weights to this.", show_default="as trained")
    ] = None,
) -> None:
    """Write weights, tokenizer and a model card for transformers. LoRA adapters are merged in."""
    run = RunDirectory(run_dir)
    checkpoint = export_model(run, output, _step(step), dtype)
    print(f"Exported the model after step {checkpoint.step}.", file=sys.stderr)
    rates = {entry.step: entry.pass_rate for entry in run.summary().history(run.selection_split())}
    best = max(rates, key=rates.__getitem__, default=None)
    if best is not None and rates[best] > rates.get(checkpoint.step, 1):
        kept = best in {found.step for found in run.checkpoints()}
        remedy = "--step best exports that." if kept else "That has no checkpoint."
        print(
            f"It passed {rates[checkpoint.step]:.1%} in validation, and step {best} passed "
            f"{rates[best]:.1%}. {remedy}",
            file=sys.stderr,
        )
    print(output)


def _step(given: str | None) -> int | Literal["best"] | None:
    if given in (None, "latest"):
        return None
    try:
        return "best" if given == "best" else int(given or "")
    except ValueError:
        raise InputError(f"--step {given}: give a step's number, `best` or `latest`.") from None
