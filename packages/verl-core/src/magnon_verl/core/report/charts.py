"""Lays curves and stacked bars out as coordinates, for the page to draw."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

Curve = Sequence[tuple[int, float]]

WIDTH, HEIGHT = 400, 210
LEFT, RIGHT, TOP, BOTTOM = 50, 388, 10, 186

_MOST_POINTS, _MOST_BARS = 150, 60
# Without it, rounding noise would fill a chart.
_LEAST_TOP = 1e-3


@dataclass(frozen=True)
class Mark:
    """A point or, with a size, a bar. `note` shows under the pointer."""

    x: float
    y: float
    note: str
    width: float = 0
    height: float = 0


@dataclass(frozen=True)
class Series:
    """One colour of a chart."""

    name: str
    marks: list[Mark]
    figure: str = ""


@dataclass(frozen=True)
class Chart:
    """Ticks are a coordinate and its label."""

    title: str
    stacked: bool
    series: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def line_chart(title: str, curves: Mapping[str, Curve], *, shares: bool = False) -> Chart | None:
    """None if every curve is empty. In a long run, neighbouring steps are averaged."""
    drawn = {name: _thinned(curve) for name, curve in curves.items() if curve}
    if not drawn:
        return None
    steps = [step for curve in curves.values() for step, _ in curve]
    values = [value for curve in drawn.values() for _, value in curve]
    x, x_ticks = _step_axis(0, max(*steps, 1))
    y, y_ticks = _value_axis(min(*values, 0), max(*values, 1 if shares else _LEAST_TOP), shares)
    series = [
        Series(
            name,
            [Mark(x(at), y(v), f"{name}, step {at}: {_text(v, shares)}") for at, v in curve],
            _text(curves[name][-1][1], shares),
        )
        for name, curve in drawn.items()
    ]
    return Chart(title, False, series, x_ticks, y_ticks)


def bar_chart(
    title: str, steps: Mapping[int, Mapping[str, float]], names: Sequence[str], *, shares: bool
) -> Chart | None:
    """A bar for each step, or for a few neighbours. `names` gives the order from the bottom."""
    grand_total = sum(sum(parts.values()) for parts in steps.values())
    if not grand_total:
        return None
    bars = []
    for run in _runs(sorted(steps), _MOST_BARS):
        means = [fmean(steps[step].get(name, 0) for step in run) for name in names]
        bars.append((run, [mean / (sum(means) or 1) for mean in means] if shares else means))
    x, x_ticks = _step_axis(min(steps) - 0.5, max(steps) + 0.5)
    y, y_ticks = _value_axis(0, 1 if shares else max(sum(parts) for _, parts in bars), shares)
    series = []
    for layer, name in enumerate(names):
        marks = []
        for run, parts in bars:
            left, right = x(run[0] - 0.45), x(run[-1] + 0.45)
            floor, top = y(sum(parts[:layer])), y(sum(parts[: layer + 1]))
            note = f"{name}, step {run[-1]}: {_text(parts[layer], shares)}"
            if parts[layer] > 0:
                marks.append(Mark(left, top, note, round(right - left, 1), round(floor - top, 1)))
        share = sum(parts.get(name, 0) for parts in steps.values()) / grand_total
        series.append(Series(name, marks, f"{share:.0%}"))
    return Chart(title, True, [found for found in series if found.marks], x_ticks, y_ticks)


_Axis = tuple[Callable[[float], float], list[tuple[float, str]]]


def _step_axis(first: float, last: float) -> _Axis:
    def place(step: float) -> float:
        return round(LEFT + (step - first) / (last - first) * (RIGHT - LEFT), 1)

    gap = int(max(_round_gap(last - first), 1))
    ticks = range(math.ceil(first / gap) * gap, int(last) + 1, gap)
    return place, [(place(step), str(step)) for step in ticks]


def _value_axis(least: float, most: float, shares: bool) -> _Axis:
    gap = _round_gap(max(most - least, _LEAST_TOP))
    low = math.floor(least / gap + 1e-9)
    high = max(math.ceil(most / gap - 1e-9), low + 1)

    def place(value: float) -> float:
        return round(BOTTOM - (value / gap - low) / (high - low) * (BOTTOM - TOP), 1)

    return place, [(place(n * gap), _text(n * gap, shares)) for n in range(low, high + 1)]


def _round_gap(span: float) -> float:
    power = 10.0 ** math.floor(math.log10(span / 5))
    return next(size * power for size in (1, 2, 5, 10) if span / (size * power) <= 6)


def _runs(items: Sequence[int], most: int) -> list[Sequence[int]]:
    size = math.ceil(len(items) / most)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _thinned(curve: Curve) -> Curve:
    values = dict(curve)
    runs = _runs(sorted(values), _MOST_POINTS)
    return [(run[-1], fmean(values[step] for step in run)) for run in runs]


def _text(value: float, share: bool) -> str:
    return f"{value:.0%}" if share else f"{value:,.0f}" if 1e3 <= value < 1e6 else f"{value:.3g}"
