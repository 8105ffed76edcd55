"""Lays text out for a terminal. What a model wrote cannot move the cursor or change colours."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from magnon_verl.core.evaluation.showing import shortened, spelt_out


def table(rows: Sequence[Sequence[str]]) -> str:
    """Columns as wide as their longest cell, with one line for each row."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def one_line(text: str) -> str:
    """The text with its line breaks and control characters spelt out."""
    return spelt_out(text).replace("\n", "\\n")


def indented(text: str, most_chars: int | None = None) -> str:
    """The text as a quotation, without its middle if it is longer than `most_chars`."""
    kept = shortened(text, most_chars) if most_chars else text
    return textwrap.indent(spelt_out(kept), "    ", lambda _: True)


def side_by_side(left: str, right: str, width: int) -> str:
    """Two texts in two columns, which together are `width` characters wide."""
    half = max((width - 3) // 2, 20)
    pairs = zip_longest(_wrapped(left, half), _wrapped(right, half), fillvalue="")
    return "\n".join(f"{first:<{half}} | {second}".rstrip() for first, second in pairs)


def _wrapped(text: str, width: int) -> list[str]:
    lines = spelt_out(text).expandtabs(4).split("\n")
    return [part for line in lines for part in textwrap.wrap(line, width) or [""]]
