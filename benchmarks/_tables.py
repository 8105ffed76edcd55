"""Lets a benchmark write its own table into docs/benchmarks.md, so that none is copied by hand."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"


def publish(
    name: str, header: Sequence[str], rows: Iterable[Sequence[object]], page: Path = PAGE
) -> None:
    """Print a table, and put it between `<!-- table: NAME -->` and `<!-- end -->` on the page."""
    lines = ["| " + " | ".join(map(str, cells)) + " |" for cells in (header, *rows)]
    lines.insert(1, "|" + "---|" * len(header))
    table = "\n".join(lines)
    print(table)
    place = re.compile(rf"(<!-- table: {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    text, count = place.subn(lambda m: f"{m[1]}{table}\n{m[2]}", page.read_text("utf-8"))
    if count != 1:
        raise SystemExit(f"{page.name} needs one <!-- table: {name} --> with its <!-- end -->.")
    page.write_text(text, "utf-8")
