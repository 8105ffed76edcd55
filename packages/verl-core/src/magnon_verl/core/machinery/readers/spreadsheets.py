"""Undoes what spreadsheets and pasting do to the cells of delimited text, and says so."""

import logging
import re

from magnon_verl.core.protocol.errors import InputError

log = logging.getLogger(__name__)

NO_BREAK_SPACES = "\u00a0\u2007\u202f"

_NO_BREAK = re.compile(f"[{NO_BREAK_SPACES}]")
_SPACED_THOUSANDS = re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{NO_BREAK_SPACES}]\d{{3}})+(?:[.,]\d+)?")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))\.0")
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),\d+(?:[eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# A number with what its format puts around it: padding, a typographic minus, a percent or currency.
_FORMATTED = re.compile(r"([ \u2212$£€]*)([-+]?\d[\d.,eE+-]*)([ %$£€]*)")
_LONGEST_NUMBER = 64


def plain_spaces(cell: str) -> str:
    """The cell with ordinary spaces for its no-break ones, but for those that only pad it."""
    if "\n" not in cell:
        cell = cell.strip(NO_BREAK_SPACES)
    return _NO_BREAK.sub("" if _SPACED_THOUSANDS.fullmatch(cell) else " ", cell)


class CellReader:
    """Reads one file's cells as they were meant. It warns once for each column and cause."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._warned: set[tuple[str, str]] = set()

    def read(self, cell: str, where: str, column: str) -> str:
        """What the cell meant. Raises `InputError` for a number that has two meanings."""
        if not cell.isascii() and _NO_BREAK.search(cell):
            self._warn(where, column, "no-break spaces are read as ordinary ones")
            cell = plain_spaces(cell)
        formatted = len(cell) <= _LONGEST_NUMBER and _FORMATTED.fullmatch(cell)
        if not formatted:
            return cell
        before, number, after = formatted.groups()
        return before + self._number(number, where, column) + after

    def _number(self, cell: str, where: str, column: str) -> str:
        # Semicolons are the mark of a locale whose decimal point is a comma.
        comma_locale = self._delimiter == ";"
        if _DECIMAL_COMMA.fullmatch(cell):
            if not comma_locale:
                cause = "a comma in a number is kept; if it is a decimal comma, write a point"
                self._warn(where, column, cause, cell)
                return cell
            decimal = cell.replace(".", "").replace(",", ".")
            if _MAYBE_THOUSANDS.fullmatch(cell):
                raise InputError(
                    f"{where}: {column}: {cell!r} is {decimal} if that is a decimal comma, and "
                    f"else {cell.replace(',', '')}. Write the one that is meant."
                )
            self._warn(where, column, "a decimal comma is read as a point", cell)
            cell = decimal
        elif comma_locale and _MAYBE_THOUSANDS.fullmatch(cell):
            self._warn(where, column, "a point is read as a decimal point, not as thousands", cell)
        if whole := _WHOLE.fullmatch(cell):
            self._warn(where, column, "a whole number is read without its `.0`", cell)
            return whole[1]
        return cell

    def _warn(self, where: str, column: str, cause: str, cell: str = "") -> None:
        if (column, cause) not in self._warned:
            self._warned.add((column, cause))
            example = f" ({cell!r})" if cell else ""
            advice = "JSON Lines keeps text exactly as it is."
            log.warning("%s: %s: %s%s. %s", where, column, cause, example, advice)
