"""Adders, multipliers and comparators, built in the same way whatever their operands' order.

Yosys orders the operands of a sum by their names, and builds `a < b` and `b > a` differently.
"""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from magnon_verl.volterra.ppa.gates import FALSE, TRUE, Bit, Gates

Carries = Literal["ripple", "brent_kung", "sklansky"]
"""A carry network: the smallest, a compromise, and the fastest."""

Word = Sequence[Bit]
"""Lowest bit first."""


def extended(word: Word, width: int, signed: bool) -> list[Bit]:
    """A word cut or widened to a width."""
    padding = word[-1] if signed and word else FALSE
    return [*word[:width], *[padding] * (width - len(word))]


def less_than(gates: Gates, a: Word, b: Word, signed: bool, network: Carries) -> Bit:
    """`a < b`, for words of one width: the borrow out of `a - b`."""
    pairs = [(x ^ 1, y) for x, y in zip(a, b, strict=True)]
    if signed:
        pairs[-1] = a[-1], b[-1] ^ 1
    return _carries(gates, pairs, FALSE, network)[-1]


@dataclass(frozen=True)
class Term:
    """A word, or the product of two, to add or subtract. Each is at least as wide as the sum."""

    first: Word
    second: Word = (TRUE, FALSE)
    negated: bool = False


def total(gates: Gates, terms: Iterable[Term], width: int, network: Carries) -> list[Bit]:
    """The sum's bits: added up in carry-save form, with one carry network at the end."""
    columns: list[list[Bit]] = [[] for _ in range(width)]
    constant = 0
    for term in terms:
        second = _weighted(term.second[:width])
        for i, x, x_negative in _weighted(term.first[:width]):
            for j, y, y_negative in (each for each in second if i + each[0] < width):
                negative = x_negative ^ y_negative ^ term.negated
                # -x is ~x - 1.
                bit = gates.all((x, y)) ^ negative
                constant += ((bit == TRUE) - negative) << (i + j)
                if bit not in (FALSE, TRUE):
                    columns[i + j].append(bit)
    most = constant + sum(len(column) << place for place, column in enumerate(columns))
    signed = constant < 0
    needed = max(most, ~constant, 1).bit_length() + signed
    for place, column in enumerate(columns):
        column += [TRUE] * (constant >> place & 1)
    rows = _compressed(gates, columns[:needed])
    pairs = [(row[0], row[1]) for row in rows]
    carries = _carries(gates, pairs, rows[0][2], network)
    halves = map(gates.parity, pairs)
    bits = [gates.parity(pair) for pair in zip(halves, carries, strict=False)]
    return extended(bits, width, signed)


def _weighted(word: Word) -> list[tuple[int, Bit, bool]]:
    """Each place, its bit, and whether it counts negatively. A repeated sign bit is given once."""
    bits = list(word)
    while len(bits) > 1 and bits[-1] == bits[-2]:
        bits.pop()
    sign = len(bits) - 1 if len(bits) < len(word) else None
    return [(place, bit, place == sign) for place, bit in enumerate(bits) if bit != FALSE]


def _compressed(gates: Gates, columns: Sequence[Sequence[Bit]]) -> list[list[Bit]]:
    """Columns of two bits, by way of full adders. The lowest keeps a third, as the carry in."""
    rows: list[list[Bit]] = []
    carried: list[Bit] = []
    for column in columns:
        heap = [(gates.rank(bit), order, bit) for order, bit in enumerate([*column, *carried])]
        heapq.heapify(heap)
        carried = []
        kept = 2 if rows else 3
        while len(heap) > kept:
            taken = [heapq.heappop(heap) for _ in range(min(3, len(heap) - kept + 1))]
            x, y, z = [*(bit for _, _, bit in taken), FALSE][:3]
            half = gates.parity((x, y))
            carried.append(gates.any((gates.all((x, y)), gates.all((half, z)))))
            whole = gates.parity((half, z))
            heapq.heappush(heap, (gates.rank(whole), taken[0][1], whole))
        rows.append([*(bit for _, _, bit in sorted(heap)), FALSE, FALSE, FALSE])
    return rows


def _carries(
    gates: Gates, pairs: Sequence[tuple[Bit, Bit]], carry_in: Bit, network: Carries
) -> list[Bit]:
    """The carry into each column, and out of the last."""
    generate = [gates.all(pair) for pair in pairs]
    propagate = [gates.parity(pair) for pair in pairs]
    generate[0] = gates.any((generate[0], gates.all((propagate[0], carry_in))))
    for high, low in _joins(len(pairs), network):
        generate[high] = gates.any((generate[high], gates.all((propagate[high], generate[low]))))
        propagate[high] = gates.all((propagate[high], propagate[low]))
    return [carry_in, *generate]


def _joins(width: int, network: Carries) -> list[tuple[int, int]]:
    """A prefix network: in order, each column that takes in the group below it."""
    if network == "ripple":
        return [(column, column - 1) for column in range(1, width)]
    spans = [1 << level for level in range((width - 1).bit_length())]
    if network == "sklansky":
        return [(c, c // span * span - 1) for span in spans for c in range(width) if c & span]
    up = [(c, c - span) for span in spans for c in range(2 * span - 1, width, 2 * span)]
    down = [(c, c - span) for span in spans[::-1] for c in range(3 * span - 1, width, 2 * span)]
    return up + down
