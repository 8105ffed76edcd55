"""Keeps each certificate in a folder with the source and the binary that it is about."""

import hashlib
import os
import secrets
import shutil
from pathlib import Path

from securesystemslib.signer import Signer

from magnon_verl.core import InfrastructureError, InputError
from magnon_verl.core.native import unmetered
from magnon_verl.metic.certificates.envelope import sign
from magnon_verl.metic.certificates.keys import load_signer
from magnon_verl.metic.certificates.statement import BINARY, SOURCE, state
from magnon_verl.metic.proof.reference import Reference
from magnon_verl.metic.proof.refinement import Proof

CERTIFICATE = "certificate.json"


def issue(folder: Path, reference: Reference, binary: bytes, proof: Proof, signer: Signer) -> None:
    """Make the folder, whole or not at all. Raises `OSError`, as for one that holds files."""
    staged = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.tmp")
    try:
        staged.mkdir(parents=True)
        (staged / SOURCE).write_bytes(reference.task.source.encode())
        (staged / BINARY).write_bytes(binary)
        (staged / CERTIFICATE).write_text(sign(state(reference, binary, proof), signer))
        staged.rename(folder)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


class Archive:
    """A folder that many workers add to. A certificate's name depends only on what it proves."""

    def __init__(self, folder: Path, key: Path | None) -> None:
        self.folder = folder.expanduser().resolve()
        try:
            self.signer = load_signer(key and key.expanduser())
            self.folder.mkdir(parents=True, exist_ok=True)
        except (InputError, OSError) as error:
            raise self._unusable(error) from None
        if not os.access(self.folder, os.W_OK):
            raise self._unusable("it is not writable")

    def keep(self, reference: Reference, binary: bytes, proof: Proof) -> Path:
        about = (self.signer.public_key.keyid + reference.task.model_dump_json()).encode() + binary
        folder = self.folder / f"{reference.task.function}-{hashlib.sha256(about).hexdigest()[:20]}"
        try:
            if not folder.exists():
                with unmetered():
                    issue(folder, reference, binary, proof, self.signer)
        except OSError as error:
            if not folder.exists():
                raise self._unusable(error) from None
        return folder

    def _unusable(self, cause: object) -> InfrastructureError:
        return InfrastructureError(f"Cannot keep certificates in {self.folder}: {cause}")
