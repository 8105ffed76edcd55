"""Signing keys, as PEM files."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from securesystemslib.signer import CryptoSigner, SSlibKey

from magnon_verl.core import InputError
from magnon_verl.core.files import read_text, replacing


def own_key() -> Path:
    """Where the user's own private key is, once something has been signed with it."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return folder / "magnon-verl" / "metic.key"


def public_half(path: Path) -> Path:
    return path.with_name(path.name + ".pub")


def create_key(path: Path) -> None:
    """Write a new Ed25519 key, and its public half beside it. Raises `FileExistsError`."""
    key = Ed25519PrivateKey.generate()
    secret = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as staged:
            staged.write(secret)
            os.link(staged.name, path)  # of several workers that race here, one wins
    except OSError as error:
        if path.exists():
            raise FileExistsError(path) from None
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    with replacing(public_half(path)) as file:
        file.write(public.decode())


def load_signer(path: Path | None) -> CryptoSigner:
    """The key in a file or, with None, the user's own, which is made on first use."""
    if path is None:
        path = own_key()
        if not path.exists():
            with suppress(FileExistsError):
                create_key(path)
    text = read_text(path)
    try:
        return CryptoSigner(pem.load_pem_private_key(text.encode(), password=None))
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(
            f"{path} is not an unencrypted Ed25519, ECDSA or RSA private key in PEM form. "
            "`magnon-verl metic keygen` makes one."
        ) from None


def load_public_key(path: Path | None) -> SSlibKey:
    """The key in a file or, with None, the public half of the user's own."""
    if path is None:
        path = public_half(own_key())
        if not path.exists():
            raise InputError("Name the signer's public key with --key.")
    text = read_text(path)
    if "PRIVATE KEY" in text:
        return load_signer(path).public_key
    try:
        return SSlibKey.from_crypto(pem.load_pem_public_key(text.encode()))
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(
            f"{path} is not an Ed25519, ECDSA or RSA public key in PEM form."
        ) from None
