"""`magnon-verl train`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

AcceptNewVersions = Annotated[
    bool,
    typer.Option(
        "--accept-new-versions",
        help="Resume though a reward was upgraded, or has gained a setting.",
    ),
]


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(help="A name from `magnon-verl list`, or a YAML file.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Recipe keys; verl.KEY goes to VeRL."),
    ] = None,
    run_dir: Annotated[
        Path | None, typer.Option(help="Where the run is kept.", show_default="runs/RECIPE")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print VeRL's validated configuration, and stop.")
    ] = False,
    accept_new_versions: AcceptNewVersions = False,
) -> None:
    """Train a recipe. The same command again resumes from the last checkpoint."""
    from magnon_verl.core.machinery.options import parse_assignments
    from magnon_verl.core.recipes import load_recipe
    from magnon_verl.core.trainer.launch import command
    from magnon_verl.core.trainer.launch.progress import Progress, conclusion

    loaded = load_recipe(recipe, parse_assignments(overrides or ()))
    directory = run_dir or Path("runs") / loaded.name
    if dry_run or command.mock_mode():
        print((command.dry_run if dry_run else command.mock)(loaded, directory), end="")
        assumed = " for GPUs (cluster.device=cpu gives the CPU's)"
        note = assumed if loaded.cluster.device == "auto" else ""
        print(f"Dry run: VeRL accepts this configuration{note}.", file=sys.stderr)
        return
    with Progress(directory) as progress:
        summary = command.train(
            loaded, directory, accept_new_versions=accept_new_versions, tick=progress.update
        )
    print(conclusion(summary))
