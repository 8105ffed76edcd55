"""`magnon-verl mouseion`."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from magnon_verl.core import InputError

if TYPE_CHECKING:
    from magnon_verl.mouseion.document import Document
    from magnon_verl.mouseion.registry.store import Asset

app = typer.Typer(no_args_is_help=True)

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="PROV-N, PROV-JSON, PROV-XML, Turtle or JSON-LD."),
]
AssetName = Annotated[
    str,
    typer.Argument(
        metavar="ASSET",
        help="An id or its end, a path, the start of a hash, or a run for its latest weights.",
    ),
]


class Format(StrEnum):
    PROVN = "provn"
    JSON = "json"
    XML = "xml"
    TURTLE = "turtle"
    SVG = "svg"


_FORMAT_OF_SUFFIX = {
    **{f".{format}": format for format in Format},
    ".provx": Format.XML,
    ".ttl": Format.TURTLE,
}


@app.callback()
def mouseion() -> None:
    """Check W3C PROV documents, and read the registry of what training has made."""


@app.command()
def validate(files: Files) -> None:
    """Check PROV-CONSTRAINTS: a JSON line per file. Exits with 1 if any is invalid."""
    from magnon_verl.mouseion import constraints

    def examine(document: "Document") -> dict[str, object]:
        violations = constraints.validate(document)
        return {"valid": not violations, "violations": list(map(asdict, violations))}

    _report(files, examine, "valid", {"valid": False, "violations": []})


@app.command()
def completeness(
    files: Files,
    target: Annotated[
        list[str] | None, typer.Option(help="Look only at this name's lineage. Repeatable.")
    ] = None,
) -> None:
    """Report structural gaps: a JSON line per file. Exits with 1 if any has one, or is invalid."""
    from magnon_verl.mouseion.constraints import check
    from magnon_verl.mouseion.gaps import find_gaps

    def examine(document: "Document") -> dict[str, object]:
        checked = check(document)
        gaps = find_gaps(checked.records, document.prefixes, target or ())
        return {
            "valid": not checked.violations,
            "complete": not gaps and not checked.violations,
            "gaps": list(map(asdict, gaps)),
        }

    _report(files, examine, "complete", {"valid": False, "complete": False, "gaps": []})


@app.command()
def assets(
    run: Annotated[str | None, typer.Option(help="Only this run's, by id or directory.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="A JSON line per asset.")] = False,
) -> None:
    """List the registered assets."""
    from magnon_verl.mouseion.registry.store import Store

    store = Store()
    found = store.assets()
    if run:
        found = [a for a in found if run == a.run_id or Path(run).resolve() == a.run_directory]
    if not found:
        print(f"No assets{f' of {run}' if run else ''} in {store.file}.", file=sys.stderr)
    width = max((len(asset.id) for asset in found), default=0)
    for asset in found:
        if as_json:
            print(json.dumps(_describe(asset)))
        else:
            sha256 = asset.content.sha256[:12] if asset.content else "-"
            print(f"{asset.id:<{width}}  {asset.state:<9}  {sha256:<12}  {asset.path}")


@app.command()
def lineage(
    name: AssetName,
    format: Annotated[
        Format | None, typer.Option(help="By default, by the output's extension, or provn.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write.")
    ] = None,
) -> None:
    """Write an asset's lineage as PROV, or draw it as SVG."""
    from magnon_verl.core.files import replacing
    from magnon_verl.mouseion.registry.drawing import draw
    from magnon_verl.mouseion.registry.export import write_prov
    from magnon_verl.mouseion.registry.store import Store

    suffix = output.suffix.lower() if output else ""
    if format is None and suffix and suffix not in _FORMAT_OF_SUFFIX:
        known = ", ".join(_FORMAT_OF_SUFFIX)
        raise InputError(f"{output}: no format ends in {suffix}. Use {known}, or give --format.")
    format = format or _FORMAT_OF_SUFFIX.get(suffix, Format.PROVN)
    store = Store()
    graph = store.lineage(store.find(name))
    text = draw(graph) if format is Format.SVG else write_prov(graph, format)
    if output is None:
        sys.stdout.write(text)
    else:
        with replacing(output) as file:
            file.write(text)


@app.command()
def verify(
    name: AssetName,
    whole: Annotated[
        bool, typer.Option("--lineage", help="Also verify every asset behind it.")
    ] = False,
) -> None:
    """Hash an asset again: a JSON line per asset. Exits with 1 unless it is intact."""
    from magnon_verl.mouseion.registry.store import Store
    from magnon_verl.mouseion.registry.verify import verify as verify_asset

    store = Store()
    wanted = store.find(name)
    sound = True
    for asset in store.lineage(wanted).assets.values() if whole else [wanted]:
        result = verify_asset(asset)
        print(
            json.dumps({"asset": asset.id, "path": str(asset.path), **asdict(result)}), flush=True
        )
        sound &= result.status == "intact" or (asset.id != wanted.id and asset.state != "present")
    raise typer.Exit(0 if sound else 1)


@app.command()
def register(
    run_dirs: Annotated[
        list[Path], typer.Argument(metavar="RUN_DIR...", help="The runs' directories.")
    ],
) -> None:
    """Register runs afterwards, or follow them to where they have moved."""
    from magnon_verl.mouseion.registry import runs
    from magnon_verl.mouseion.registry.store import Store

    store = Store()
    for run_dir in run_dirs:
        count = len(runs.register(run_dir, store))
        print(f"{run_dir} has {count} assets in {store.file}.", file=sys.stderr)


def _report(
    files: list[Path],
    examine: Callable[["Document"], dict[str, object]],
    verdict: str,
    unreadable: dict[str, object],
) -> None:
    """A file that cannot be read gets its line too, and does not hold up the rest."""
    from magnon_verl.mouseion.reading import read_document

    status = 0
    for file in files:
        try:
            fields = examine(read_document(file))
            status = max(status, 0 if fields[verdict] else 1)
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            fields, status = {**unreadable, "error": str(error)}, 2
        print(json.dumps({"file": str(file), **fields}), flush=True)
    raise typer.Exit(status)


def _describe(asset: "Asset") -> dict[str, object]:
    return {
        "id": asset.id,
        "kind": asset.kind,
        "state": asset.state,
        "run_id": asset.run_id,
        "attempt": asset.attempt,
        "step": asset.step,
        "path": str(asset.path),
        "sha256": asset.content and asset.content.sha256,
        "size": asset.content and asset.content.size,
    }
