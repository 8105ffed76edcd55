"""`magnon-verl volterra`."""

import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from magnon_verl.core import InputError
from magnon_verl.core.files import replacing

app = typer.Typer(no_args_is_help=True)


@app.callback()
def volterra() -> None:
    """Tools for RTL and layouts."""


@app.command()
def drc(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="GDSII or OASIS files.")],
    deck: Annotated[str, typer.Option(help="A shipped deck, or a deck's TOML file.")] = "sky130",
    picture: Annotated[
        Path | None,
        typer.Option(help="Draw the violations: an .svg file, or a folder for one per layout."),
    ] = None,
) -> None:
    """Check layouts against a rule deck: a JSON line per file. Exits 1 unless all are clean."""
    from magnon_verl.volterra.layout.deck import load_deck
    from magnon_verl.volterra.layout.gds import check_file
    from magnon_verl.volterra.layout.picture import draw

    rules = load_deck(deck)
    pictures = _picture_files(files, picture) if picture else {}
    status = 0
    for file in files:
        try:
            cells = check_file(file, rules)
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 2
            continue
        violations = [asdict(v) | {"cell": cell.name} for cell in cells for v in cell.violations]
        line = {"file": str(file), "clean": not violations, "violations": violations}
        print(json.dumps(line), flush=True)
        status = max(status, int(bool(violations)))
        if file in pictures:
            with replacing(pictures[file]) as output:
                output.write(draw(cells, rules))
    raise typer.Exit(status)


def _picture_files(files: list[Path], picture: Path) -> dict[Path, Path]:
    if picture.suffix and picture.suffix.lower() != ".svg" and not picture.is_dir():
        raise InputError(f"--picture {picture}: pictures are SVG; name an .svg file or a folder.")
    single = picture.suffix.lower() == ".svg"
    targets = {file: picture if single else picture / f"{file.stem}.svg" for file in files}
    target, uses = Counter(targets.values()).most_common(1)[0]
    if uses > 1:
        remedy = "name a folder instead" if single else "check them in separate calls"
        raise InputError(f"--picture: {uses} layouts would be drawn to {target}; {remedy}.")
    return targets
