"""`magnon-verl metic`."""

import codecs
import math
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from magnon_verl.core import InputError, MagnonError, TaskError, explain
from magnon_verl.core.files import read_text
from magnon_verl.metic.task import AsmTask

app = typer.Typer(no_args_is_help=True)

_MAX_FILE_BYTES = 2**24


def _seconds(value: float) -> float:
    if not 0 < value < math.inf:
        raise typer.BadParameter("it must be a number of seconds above 0")
    return value


Timeout = Annotated[float, typer.Option(callback=_seconds, help="CPU seconds for the proof.")]


@app.callback()
def main() -> None:
    """Issue and check certificates that x86-64 code matches its C source."""


@app.command()
def keygen(path: Annotated[Path, typer.Argument(help="The private key's file.")]) -> None:
    """Make a signing key, and print where its public half is."""
    from magnon_verl.metic.certificates.keys import create_key, public_half

    try:
        create_key(path)
    except FileExistsError:
        raise InputError(f"{path} exists already, and a key is never overwritten.") from None
    print(public_half(path))


@app.command()
def certify(
    source: Annotated[Path, typer.Argument(help="The C file.")],
    code: Annotated[Path, typer.Argument(help="An assembly file, or an ELF object file.")],
    function: Annotated[str, typer.Option("--function", "-f", help="The function to prove.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder to write.")],
    key: Annotated[Path | None, typer.Option(help="A private key; by default, your own.")] = None,
    buffer: Annotated[
        list[str] | None, typer.Option(metavar="NAME=N", help="Elements behind a pointer.")
    ] = None,
    disjoint: Annotated[bool, typer.Option(help="Assume that no buffers overlap.")] = False,
    timeout: Timeout = 60,
) -> None:
    """Prove that the code does what the C function does, and write a signed certificate."""
    from magnon_verl.metic.certificates.archive import CERTIFICATE, issue
    from magnon_verl.metic.certificates.keys import load_signer
    from magnon_verl.metic.proof.reference import build_reference
    from magnon_verl.metic.proof.refinement import Proof, prove
    from magnon_verl.metic.toolchain import BuildError, assemble
    from magnon_verl.metic.x86.image import BadObject, load

    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise InputError(f"{output} exists already; name a new folder.")
    task, signer = _task(source, function, buffer or [], disjoint), load_signer(key)
    try:
        reference = build_reference(task)
        if not (binary := _read(code)).startswith(b"\x7fELF"):
            binary = assemble(read_text(code), function)
        outcome = prove(reference, load(binary, function), timeout)
    except TaskError as error:
        raise InputError(f"{source}: {error}") from None
    except BuildError as error:
        raise InputError(str(error).replace("answer.s", str(code))) from None
    except BadObject as error:
        raise InputError(f"{code}: {error}") from None
    if not isinstance(outcome, Proof):
        raise MagnonError(f"No certificate ({outcome.reason}). {outcome.message}")
    try:
        issue(output.resolve(), reference, binary, outcome, signer)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from None
    print(output / CERTIFICATE)


@app.command()
def verify(
    certificate: Annotated[Path, typer.Argument(help="A certificate, or its folder.")],
    key: Annotated[Path | None, typer.Option(help="The signer's key; by default, yours.")] = None,
    source: Annotated[Path | None, typer.Option(help="By default, source.c beside it.")] = None,
    binary: Annotated[Path | None, typer.Option(help="By default, binary.o beside it.")] = None,
    timeout: Timeout = 60,
) -> None:
    """Check the signature and hashes, prove it again from the binary, and print the statement."""
    from magnon_verl.metic.certificates import envelope
    from magnon_verl.metic.certificates.archive import CERTIFICATE
    from magnon_verl.metic.certificates.keys import load_public_key
    from magnon_verl.metic.certificates.statement import BINARY, SOURCE

    path = certificate / CERTIFICATE if certificate.is_dir() else certificate
    parts = [
        _read(file)
        for file in (path, source or path.parent / SOURCE, binary or path.parent / BINARY)
    ]
    try:
        statement = envelope.verify(parts[0], parts[1], parts[2], load_public_key(key), timeout)
    except envelope.Refused as error:
        raise MagnonError(f"{path} is refused. {error}") from None
    print(statement.model_dump_json(by_alias=True, indent=2))


def _task(source: Path, function: str, buffers: list[str], disjoint: bool) -> AsmTask:
    # The certificate binds a UTF-8 file's very bytes, so its mark and its line ends stay.
    mark = "\ufeff" if _read(source).startswith(codecs.BOM_UTF8) else ""
    text = mark + read_text(source, keep_line_ends=True)
    lengths = dict(given.partition("=")[::2] for given in buffers)
    try:
        return AsmTask.model_validate(
            {"source": text, "function": function, "buffers": lengths, "disjoint": disjoint}
        )
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error)}") from None


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > _MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {_MAX_FILE_BYTES} bytes.")
    return content
