"""Generates routing tasks for `volterra.layout_drc`, each with a routed solution."""

import heapq
from collections.abc import Iterator
from itertools import groupby, pairwise
from random import Random

from pydantic import Field

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.volterra.layout.deck import load_deck
from magnon_verl.volterra.layout.task import LayoutTask, Rect, layout_response

# Wires this wide enclose a via on all sides, and at this pitch they keep their spacing.
_PITCH, _HALF_WIRE, _HALF_VIA = 500, 160, 75
_METALS = ("met1", "met2")
_VIA_COST, _BEND_COST = 4, 2

_Node = tuple[int, int, int]
"""Column, row and metal."""


class LayoutOptions(GeneratorOptions):
    """How hard the tasks are. Each task draws its own numbers, up to these."""

    tracks: int = Field(default=8, ge=4, le=24)
    """The most routing tracks along each side."""
    nets: int = Field(default=3, ge=1, le=8)
    """The most nets to connect."""
    obstacles: int = Field(default=2, ge=0, le=12)
    """The most shapes that no net may touch."""


class LayoutGenerator(Generator[LayoutOptions]):
    """Pins to connect on two sky130 metals, around obstacles and each other."""

    options_type = LayoutOptions

    def draft(self, rng: Random, options: LayoutOptions) -> Draft:
        while not (routed := _attempt(rng, options)):
            pass
        task, wires = routed
        pins = sorted(sorted(map(str, net)) for net in task.nets.values())
        return Draft(
            key=repr((pins, sorted(map(str, task.obstacles)))),
            family="route_via" if any(wire.layer == "via" for wire in wires) else "route",
            prompt=_prompt(task),
            task=task,
            solution=layout_response(wires),
        )


def _attempt(rng: Random, options: LayoutOptions) -> tuple[LayoutTask, list[Rect]] | None:
    size = rng.randint(4, options.tracks)
    blocked: set[_Node] = set()
    obstacles = []
    for _ in range(rng.randint(0, options.obstacles)):
        x, y, metal = rng.randrange(size), rng.randrange(size), int(rng.random() < 0.2)
        dx, dy = rng.choice(((1, 0), (0, 1)))
        steps = range(rng.randint(1, size - 1))
        run = [(min(x + dx * i, size - 1), min(y + dy * i, size - 1), metal) for i in steps]
        if blocked.isdisjoint(run):
            blocked.update(run)
            obstacles.append(_wire(run[0], run[-1]))
    free = [(x, y) for x in range(size) for y in range(size) if (x, y, 0) not in blocked]
    counts = [rng.choice((2, 2, 2, 3)) for _ in range(rng.randint(1, options.nets))]
    if 2 * sum(counts) > len(free):
        return None
    places = iter(rng.sample(free, sum(counts)))
    nets = [[(*next(places), int(rng.random() < 0.15)) for _ in range(n)] for n in counts]
    pins = [pin for net in nets for pin in net]
    if blocked.intersection(pins):
        return None
    blocked.update(pins)
    wires: list[Rect] = []
    for net in nets:
        tree = {net[0]}
        for pin in net[1:]:
            if not (path := _shortest_path(pin, tree, blocked.difference(net), size)):
                return None
            tree.update(path)
            wires += _shapes(path)
        blocked |= tree
    task = LayoutTask(
        deck="sky130",
        nets={"ABCDEFGH"[n]: tuple(_wire(pin, pin) for pin in net) for n, net in enumerate(nets)},
        obstacles=tuple(obstacles),
        layers=("met1", "via", "met2"),
        boundary=(0, 0, (size + 1) * _PITCH, (size + 1) * _PITCH),
    )
    return task, wires


def _shortest_path(start: _Node, goals: set[_Node], blocked: set[_Node], size: int) -> list[_Node]:
    queue = [(0, [start])]
    seen: set[_Node] = set()
    while queue:
        cost, path = heapq.heappop(queue)
        if (here := path[-1]) in goals:
            return path
        if here in seen:
            continue
        seen.add(here)
        x, y, metal = here
        moves = [(x + 1, y, metal), (x - 1, y, metal), (x, y + 1, metal), (x, y - 1, metal)]
        for to in [*moves, (x, y, 1 - metal)]:
            if 0 <= to[0] < size and 0 <= to[1] < size and (to in goals or to not in blocked):
                bends = len(path) > 1 and _heading((path[-2], here)) != _heading((here, to))
                price = 1 + _BEND_COST * bends + _VIA_COST * (to[2] != metal)
                heapq.heappush(queue, (cost + price, [*path, to]))
    return []


def _heading(step: tuple[_Node, _Node]) -> tuple[int, ...]:
    return tuple(b - a for a, b in zip(*step, strict=True))


def _shapes(path: list[_Node]) -> Iterator[Rect]:
    for heading, grouped in groupby(pairwise(path), key=_heading):
        steps = list(grouped)
        start, end = steps[0][0], steps[-1][1]
        yield _box("via", start, start, _HALF_VIA) if heading[2] else _wire(start, end)


def _wire(start: _Node, end: _Node) -> Rect:
    return _box(_METALS[start[2]], start, end, _HALF_WIRE)


def _box(layer: str, start: _Node, end: _Node, margin: int) -> Rect:
    (x0, x1), (y0, y1) = (sorted((_PITCH * (start[i] + 1), _PITCH * (end[i] + 1))) for i in (0, 1))
    return Rect((layer, x0 - margin, y0 - margin, x1 + margin, y1 + margin))


def _prompt(task: LayoutTask) -> str:
    deck = load_deck("sky130")
    layers = task.layers or ()
    lines = [
        "Route this sky130 layout: connect the pins of each net, and let no net touch another net "
        "or an obstacle. Shapes are rectangles, written `LAYER x0 y0 x1 y1` in nanometres. "
        "Shapes that touch on one layer are connected, and a via connects met1 to met2.",
        "",
        "Already drawn:",
        *(f"- net {name}: {'; '.join(map(str, pins))}" for name, pins in task.nets.items()),
        *(f"- obstacle: {shape}" for shape in task.obstacles),
        "",
        "Rules:",
        f"- draw only on {', '.join(layers)}, inside the box {task.boundary}",
        f"- coordinates are multiples of {deck.grid * 1000:g}",
        *(
            f"- {rule.demand}"
            for rule in deck.rules.values()
            if set(rule.layers) <= set(layers) and rule.by in (None, *layers)
        ),
        "",
        "Answer with the rectangles to add, one per line, in a ```layout code block.",
    ]
    return "\n".join(lines)
