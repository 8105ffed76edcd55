"""Multiplexers, built in the same way from a `case` in any order, an `if` chain or an index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from magnon_verl.volterra.ppa.gates import FALSE, TRUE, Bit, Gates

Arm = tuple[Bit, Sequence[Bit]]
"""A condition, and the word that it selects."""


@dataclass(frozen=True)
class _Case:
    conjuncts: frozenset[Bit]
    word: Sequence[Bit]


@dataclass(frozen=True)
class Choice:
    """The word of the first arm whose condition holds, or else the default."""

    arms: tuple[Arm, ...]
    default: Sequence[Bit]
    undefined: bool = False
    """The default is x, so any word will do."""

    def word(self, gates: Gates) -> list[Bit]:
        """Build it."""
        runs = _runs(gates, self.arms)
        chosen = list(self.default)
        if self.undefined and runs:
            spare = min(runs[-1], key=lambda case: gates.rank(gates.all(case.conjuncts)))
            chosen = list(spare.word)
        for run in reversed(runs):
            chosen = _exclusive(gates, run, chosen)
        return chosen


def two_way(gates: Gates, select: Bit, high: Choice, low: Choice) -> Choice:
    """`select ? high : low`, which is the same choice as `!select ? low : high`."""
    if high.undefined and not high.arms:
        return low
    if low.undefined and not low.arms:
        return high
    if bool(high.arms) != bool(low.arms):
        swap = bool(high.arms)
    elif len(_alternatives(gates, select & ~1 | 1)) > 1:
        swap = not select & 1
    else:
        swap = bool(select & 1)
    if swap:
        select, high, low = select ^ 1, low, high
    return replace(low, arms=((select, high.word(gates)), *low.arms))


def one_hot(gates: Gates, arms: Sequence[tuple[Bit, Choice]], default: Choice) -> Choice:
    """A choice among arms of which at most one holds, so that their order is free."""
    built = tuple((select, arm.word(gates)) for select, arm in arms)
    if len(_runs(gates, built)) <= 1:
        return replace(default, arms=built + default.arms)
    cases = [_Case(frozenset({select}), word) for select, word in built]
    return Choice((), _parallel(gates, cases, default.word(gates)))


def _alternatives(gates: Gates, condition: Bit) -> list[frozenset[Bit]]:
    """The conjuncts of each value in `s == 1 || s == 2`, or else those of the whole condition."""
    values = [gates.conjuncts(bit ^ 1) for bit in gates.conjuncts(condition ^ 1)]
    if condition != TRUE and len({_signals(value) for value in values}) == 1:
        return values
    return [gates.conjuncts(condition)]


def _signals(conjuncts: frozenset[Bit]) -> frozenset[int]:
    return frozenset(bit >> 1 for bit in conjuncts)


def _runs(gates: Gates, arms: Sequence[Arm]) -> list[list[_Case]]:
    """Neighbours that test the same signals. They are exclusive, so their order is free."""
    cases = [
        _Case(conjuncts, word)
        for condition, word in arms
        if condition != FALSE
        for conjuncts in _alternatives(gates, condition)
    ]
    runs = []
    for _, run in groupby(cases, lambda case: _signals(case.conjuncts)):
        firsts = {case.conjuncts: case for case in reversed(list(run))}
        runs.append(list(firsts.values()))
    return runs


def _exclusive(gates: Gates, cases: Sequence[_Case], default: Sequence[Bit]) -> list[Bit]:
    common = frozenset.intersection(*(case.conjuncts for case in cases))
    signals = sorted({bit & ~1 for bit in cases[0].conjuncts - common}, key=gates.rank)
    if 2 * len(cases) <= 2 ** len(signals):
        return _parallel(gates, cases, default)
    words = {case.conjuncts - common: case.word for case in cases}
    leaves = [
        words.get(frozenset(s ^ (~code >> k & 1) for k, s in enumerate(signals)), default)
        for code in range(2 ** len(signals))
    ]
    return _muxed(gates, gates.all(common), indexed(gates, signals, leaves), default)


def indexed(gates: Gates, index: Sequence[Bit], words: Sequence[Sequence[Bit]]) -> list[Bit]:
    """`words[index]`, as a tree of two-way multiplexers."""
    order = sorted(range(len(index)), key=lambda k: gates.rank(index[k] & ~1))
    level = [
        list(words[sum((code >> place & 1) << k for place, k in enumerate(order))])
        for code in range(len(words))
    ]
    for k in order:
        pairs = zip(level[1::2], level[::2], strict=True)
        level = [_muxed(gates, index[k], high, low) for high, low in pairs]
    return level[0]


def _parallel(gates: Gates, cases: Sequence[_Case], default: Sequence[Bit]) -> list[Bit]:
    selects = [gates.all(case.conjuncts) for case in cases]
    selects.append(gates.any(selects) ^ 1)
    columns = zip(*(case.word for case in cases), default, strict=True)
    return [gates.any(map(gates.all, zip(selects, bits, strict=True))) for bits in columns]


def _muxed(gates: Gates, select: Bit, high: Sequence[Bit], low: Sequence[Bit]) -> list[Bit]:
    return [gates.mux(select, x, y) for x, y in zip(high, low, strict=True)]
