"""Recovers structure from table cells, which hold lists and mappings as text."""

import ast
import json
import re
from typing import Any

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.readers.documents import DocumentError, check_size
from magnon_verl.core.machinery.readers.json_rows import MAX_DEPTH
from magnon_verl.core.protocol.errors import InputError

_MAX_LITERAL_CHARS = 2**20
_TOKEN = re.compile(
    r"""(?P<value>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[-+]?\d[\d.]*+(?:e[-+]?\d+)?|"""
    r"True|False|None)|(?P<skipped>\s++|,\s*+dtype=[\w'<]++|array(?=\())|(?P<mark>[][{}(),:])"
)
# How a pickle starts: as bytes or Latin-1, as pandas prints bytes, and in base64.
_PICKLE = re.compile(r"""\x80[\x02-\x05]|b['"]\\x80\\x0[2-5]|gA[SW]V[\w+/]{3}AAAAAAA""")


def structured(cell: Any) -> Any:
    """The list or mapping that a cell spells as JSON, or as pandas prints it; else the cell."""
    if not (isinstance(cell, str) and cell.lstrip().startswith(("{", "["))):
        return cell
    try:
        try:
            value = json.loads(cell)
        except ValueError:
            if len(cell) > _MAX_LITERAL_CHARS:
                return cell
            value = json.loads(json.dumps(ast.literal_eval(_as_python(cell))))
        check_size(value, max_depth=MAX_DEPTH)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, DocumentError):
        return cell
    return value if isinstance(value, dict | list) else cell


def _as_python(printed: str) -> str:
    """NumPy prints `['a' 'b']`, which Python would read as one text, and `array([1], dtype=T)`."""
    parts, at, after_value = [], 0, False
    while at < len(printed):
        if not (token := _TOKEN.match(printed, at)):
            raise ValueError("not a literal")
        at = token.end()
        if not token["skipped"]:
            starts_value = token["value"] or token[0] in "[{("
            parts.append(f",{token[0]}" if after_value and starts_value else token[0])
            after_value = bool(token["value"]) or token[0] in "]})"
    return "".join(parts)


def messages_or_text(cell: Any) -> Any:
    """A prompt cell as chat messages if that is what it spells."""
    value = structured(cell)
    chat = (
        isinstance(value, list)
        and value
        and all(isinstance(m, dict) and "role" in m for m in value)
    )
    return value if chat else cell


def without_nulls(value: Any) -> Any:
    """A Parquet struct without the keys that only other rows have."""
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value


def without_binary(cell: Any, name: str) -> Any:
    """The cell, with text for its bytes. A pickle, or bytes that are no text, is refused."""
    if isinstance(cell, dict):
        return {key: without_binary(item, f"{name}.{key}") for key, item in cell.items()}
    if isinstance(cell, list):
        return [without_binary(item, name) for item in cell]
    text = cell[:32].decode("latin-1") if isinstance(cell, bytes) else cell
    if isinstance(text, str) and _PICKLE.match(text):
        raise InputError(
            f"{name} holds a Python pickle. It is never loaded, because that can run any code. "
            "Import a form of the data that has its references as text, such as its chat rows "
            "(`messages`), its instructions with their responses, or its source files: "
            "`magnon-verl data import FORMAT PATH -o TASKS`, where FORMAT is one of "
            f"{', '.join(registry.names('importers'))}."
        )
    try:
        return cell.decode() if isinstance(cell, bytes) else cell
    except UnicodeDecodeError:
        raise InputError(f"{name} holds binary data that is not UTF-8 text.") from None
