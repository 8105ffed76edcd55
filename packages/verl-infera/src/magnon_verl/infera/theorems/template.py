"""Lean files with `$holes`, in up to three parts: definitions, lemmas, and a theorem."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template

_FOLDER = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Theorem:
    """A task shows `header` and `statement`. Its solution adds `lemmas` and `proof`."""

    header: str
    lemmas: str
    statement: str
    proof: str


def fill(template: str, **values: object) -> Theorem:
    """The file of this name, cut at `-- lemmas`, `-- statement` and `-- proof`."""
    text = _read(template).substitute(values)
    before, _, theorem = text.partition("-- statement\n")
    header, _, lemmas = before.partition("-- lemmas\n")
    statement, _, proof = theorem.partition(" -- proof\n")
    return Theorem(header, lemmas, statement, proof)


@cache
def _read(template: str) -> Template:
    return Template((_FOLDER / f"{template}.lean").read_text(encoding="utf-8"))
