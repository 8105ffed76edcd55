"""Reads the headers of a model's safetensors files. It needs no torch."""

import json
import shutil
from pathlib import Path
from typing import Any

from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError

_DTYPES = {"F32": "float32", "BF16": "bfloat16", "F16": "float16"}


def tensor_headers(file: Path) -> list[dict[str, Any]]:
    """A safetensors file starts with the length of a JSON header that lists its tensors."""
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        room = file.stat().st_size - 8 - length
        try:
            header = json.loads(stream.read(length)) if room >= 0 else {}
            tensors = [value for name, value in header.items() if name != "__metadata__"]
            whole = max(tensor["data_offsets"][1] for tensor in tensors) == room
        except (ValueError, LookupError, TypeError, AttributeError):
            whole = False
    if not whole:
        raise InputError(f"{file.name} is damaged.")
    return tensors


def make_loadable(folder: Path) -> None:
    """Mend a saved model, so that transformers loads its weights as they are, for any reader.

    VeRL's `config.json` says bfloat16 whatever the weights are, and transformers would round most
    of a small update away. safetensors lets only the owner read what it writes.
    """
    files, config = list(folder.glob("*.safetensors")), folder / "config.json"
    found = {tensor["dtype"] for file in files for tensor in tensor_headers(file)}
    if widest := next((name for code, name in _DTYPES.items() if code in found), None):
        update_json(config, dtype=widest)
    for file in files:
        shutil.copymode(config, file)


def update_json(file: Path, **changes: object) -> None:
    """Set some keys of a JSON file."""
    try:
        fields = json.loads(file.read_bytes()) | changes
    except (ValueError, TypeError):
        raise InputError(f"{file.name} is damaged.") from None
    with replacing(file) as stream:
        stream.write(json.dumps(fields, indent=2) + "\n")
