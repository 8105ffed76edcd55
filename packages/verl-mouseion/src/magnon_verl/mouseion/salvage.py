"""Reads the links in PROV-N that does not parse, so that one slip does not cost them all."""

import re
from collections.abc import Mapping

from magnon_verl.mouseion.document import ELEMENTS
from magnon_verl.mouseion.edges import KINDS, Edge

_PREFIX = re.compile(r"\b(?:prefix\s++([\w.-]++):?|default)\s*+<([^<>\s]*+)>")
_STATEMENT = re.compile(r"(?<![\w:])(\w++) ?\(([^()\[\n]*+)")
_COMMENT = re.compile(r"(?<!\S)(?://|#).*")
_NAME = re.compile(r"(?:([A-Za-z][\w.-]*+):)?(\w[\w./-]*+)")


def salvage(text: str, prefixes: Mapping[str, str]) -> tuple[set[Edge], set[str]]:
    """The edges and names of each statement that can be made out.

    `prefixes` stand in for declarations that the text lacks.
    """
    namespaces = {**prefixes, **dict(_PREFIX.findall(text))}
    edges, names = set(), set()
    for relation, listed in _STATEMENT.findall(_COMMENT.sub("", text)):
        # What stands before a semicolon is the statement's own identifier.
        arguments = [_iri(name, namespaces) for name in listed.rpartition(";")[2].split(",")]
        effect = arguments[0]
        if effect and relation in ELEMENTS:
            names.add(effect)
        for name, kind in KINDS.items():
            cause = arguments[kind.position] if kind.position < len(arguments) else None
            if kind.relation == relation and effect and cause:
                edges.add(Edge(name, effect, cause))
                names.update((effect, cause))
    return edges, names


def _iri(name: str, namespaces: Mapping[str, str]) -> str | None:
    found = _NAME.fullmatch(name.strip(" \t\"'"))
    if found is None:
        return None
    prefix = found[1] or ""
    return namespaces.get(prefix, f"{prefix}:") + found[2]
