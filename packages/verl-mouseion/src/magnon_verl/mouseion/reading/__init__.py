"""Reads PROV in any of its formats. Nothing that a document refers to is ever fetched."""

import re
from pathlib import Path

from magnon_verl.core import InputError
from magnon_verl.core.files import read_text
from magnon_verl.mouseion.document import Document
from magnon_verl.mouseion.reading import library

# An IRI holds no white space, which tells a root element from the first term of a triple.
_XML = re.compile(r"<(?:[?!]|[\w.:-]++\s)")
_JSON = re.compile(r"\{|\[\s*+[{\]]")
_TURTLE = re.compile(r"[@<#\[]|_:|(?i:prefix\s++[\w.-]*+:|base\s*+<)")


def parse(text: str) -> Document:
    """Read PROV-N, PROV-JSON, PROV-XML, Turtle, TriG or JSON-LD, told apart by content."""
    text = text.removeprefix("\ufeff")
    start = len(text) - len(text.lstrip())
    if start == len(text):
        raise InputError("is empty")
    if _XML.match(text, start):
        format, reader = "PROV-XML", library.read_xml
    elif _JSON.match(text, start):
        format, reader = "PROV-JSON", library.read_json
    elif _TURTLE.match(text, start):
        from magnon_verl.mouseion.reading.rdf import read_turtle

        format, reader = "Turtle", read_turtle
    else:
        format, reader = "PROV-N", library.read_provn
    try:
        return reader(text)
    except MemoryError:
        raise
    except RecursionError:
        raise InputError(f"cannot be read as {format}: it is nested too deeply") from None
    except Exception as error:
        # On bad input the parsers raise anything from AssertionError to TypeError.
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        raise InputError(f"cannot be read as {format}: {cause}") from None


def read_source(path: Path) -> str:
    """A document's text, which is UTF-8, or UTF-16 with a byte-order mark."""
    return read_text(path)


def read_document(path: Path) -> Document:
    """Read a file, whatever its extension. `-` is standard input."""
    text = read_source(path)
    try:
        return parse(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
