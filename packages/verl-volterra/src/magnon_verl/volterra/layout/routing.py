"""Judges a layout answer: required nets connected, none shorted, and no rule broken."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random

from klayout import db

from magnon_verl.core import TaskError, Verdict, WrongAnswer
from magnon_verl.volterra.layout.deck import Deck, load_deck, shipped_decks
from magnon_verl.volterra.layout.rules import Geometry, Violation, find_violations
from magnon_verl.volterra.layout.task import (
    LayoutSyntaxError,
    LayoutTask,
    Rect,
    layout_in,
    layout_response,
    parse_layout,
)

_SHOWN = 6


@dataclass(frozen=True)
class _Wiring:
    opens: list[str]
    shorts: list[str]


class Routing:
    """A checked task, ready for answers."""

    def __init__(self, task: LayoutTask) -> None:
        # A task that named a file would change its verdicts unseen, and differ between machines.
        if isinstance(task.deck, str) and task.deck not in shipped_decks():
            known = ", ".join(shipped_decks())
            raise TaskError(f"Unknown deck {task.deck!r}: name one of {known}, or give it whole.")
        self.task = task
        self.deck: Deck = load_deck(task.deck) if isinstance(task.deck, str) else task.deck
        self.layers = self.deck.stack if task.layers is None else task.layers
        pins = [pin for net in task.nets.values() for pin in net]
        self.fixed = [*pins, *task.obstacles]
        if strays := {*self.layers, *(shape.layer for shape in self.fixed)} - {*self.deck.stack}:
            raise TaskError(f"The deck's routing stack has no layer {min(strays)!r}.")
        unrouted = self._wiring(self._geometry([]))
        if unrouted.shorts:
            raise TaskError(f"Before anything is drawn: {unrouted.shorts[0]}")
        if not unrouted.opens:
            raise TaskError("Every net is connected already, so there is nothing to draw.")

    def judge(self, response: str) -> Verdict:
        """The verdict, with every kind of fault in its feedback."""
        try:
            shapes = parse_layout(layout_in(response))
        except LayoutSyntaxError as error:
            return Verdict.fail("syntax_error", str(error))
        if not shapes:
            return Verdict.fail("no_answer", "The layout is empty. Draw `LAYER x0 y0 x1 y1` lines.")
        spelt = {layer.lower(): layer for layer in self.layers} | {n: n for n in self.layers}
        shapes = [
            Rect((spelt.get(s.layer) or spelt.get(s.layer.lower(), s.layer), *s.root[1:]))
            for s in shapes
        ]
        bounds = db.Box(*self.task.boundary) if self.task.boundary else db.Box.world()
        for shape in shapes:
            if shape.layer not in self.layers:
                allowed = ", ".join(self.layers)
                return Verdict.fail("forbidden_layer", f"`{shape}`: draw only on {allowed}.")
            if not db.Box(*shape.corners).inside(bounds):
                return Verdict.fail("out_of_bounds", f"`{shape}` leaves the boundary.")
        geometry = self._geometry(shapes)
        wiring = self._wiring(geometry)
        faults = {
            "short": wiring.shorts,
            "open": wiring.opens,
            "drc_violation": [_in_words(found) for found in find_violations(geometry, self.deck)],
        }
        lines = []
        for found in faults.values():
            lines += found[:_SHOWN] + [f"And {len(found) - _SHOWN} more."] * (len(found) > _SHOWN)
        if lines:
            return Verdict.fail(next(kind for kind in faults if faults[kind]), "\n".join(lines))
        return Verdict.passed("Every net is connected, and the layout is clean.")

    def trivial_answers(self) -> Iterator[WrongAnswer]:
        """Layouts that route nothing."""
        yield WrongAnswer(layout_response([]), "an empty layout")
        pins = [pin for net in self.task.nets.values() for pin in net]
        yield WrongAnswer(layout_response(pins), "only the pins, drawn again")
        # Covering the pins of a lone net is a fair way to connect them.
        if len(self.task.nets) > 1:
            box = db.Region([db.Polygon(db.Box(*pin.corners)) for pin in pins]).bbox()
            sheet = Rect((pins[0].layer, box.left, box.bottom, box.right, box.top))
            yield WrongAnswer(layout_response([sheet]), "one sheet over every pin")

    def mutants(self, solution: str, rng: Random) -> Iterator[WrongAnswer]:
        """The solution with a sliver added, or with one layer left out.

        Other changes, such as moving a wire, often give another right answer.
        """
        shapes = parse_layout(layout_in(solution))
        grid = max(round(self.deck.grid * 1000), 1)
        changes = [
            ([shape for shape in shapes if shape.layer != layer], f"nothing on {layer}")
            for layer in sorted({shape.layer for shape in shapes})
        ]
        drawn = self._geometry(shapes).regions
        for shape in shapes:
            _, _, right, top = shape.corners
            sliver = Rect((shape.layer, right, top - grid, right + 4 * grid, top))
            if not drawn[shape.layer].overlapping(db.Region(db.Box(*sliver.corners))).count():
                changes.append(([*shapes, sliver], f"a sliver on `{shape}`"))
        for changed, description in rng.sample(changes, len(changes)):
            yield WrongAnswer(layout_response(changed), description)

    def _geometry(self, shapes: Iterable[Rect]) -> Geometry:
        regions = {layer: db.Region() for layer in self.deck.layers}
        for shape in (*self.fixed, *shapes):
            regions[shape.layer].insert(db.Box(*shape.corners))
        return Geometry({layer: region.merged() for layer, region in regions.items()})

    def _wiring(self, geometry: Geometry) -> _Wiring:
        owners: dict[int, str] = {}
        wiring = _Wiring([], [])
        groups = [*self.task.nets.items(), (None, self.task.obstacles)]
        islands = _islands(geometry, self.deck.stack, self.fixed)
        for name, pins in groups:
            who = "an obstacle" if name is None else f"net {name}"
            for pin in pins:
                owner = owners.setdefault(islands[pin], who)
                if (
                    owner != who
                    and (short := f"Short: {owner} touches {who}.") not in wiring.shorts
                ):
                    wiring.shorts.append(short)
                if name is not None and islands[pin] != islands[pins[0]]:
                    wiring.opens.append(f"Open: in {who}, `{pin}` is not joined to `{pins[0]}`.")
        return wiring


def _islands(geometry: Geometry, stack: Sequence[str], probes: Iterable[Rect]) -> dict[Rect, int]:
    """For each probe, a number that it shares with just those that it is connected to."""
    layout = db.Layout()
    layout.dbu = geometry.dbu
    top = layout.create_cell("top")
    indexes = {name: layout.layer() for name in stack}
    for name, index in indexes.items():
        top.shapes(index).insert(geometry.regions[name])
    extractor = db.LayoutToNetlist(db.RecursiveShapeIterator(layout, top, []))
    layers = {name: extractor.make_polygon_layer(index, name) for name, index in indexes.items()}
    for layer in layers.values():
        extractor.connect(layer)
    for lower, upper in pairwise(layers.values()):
        extractor.connect(lower, upper)
    extractor.extract_netlist()
    return {
        probe: extractor.probe_net(layers[probe.layer], db.Box(*probe.corners).center()).cluster_id
        for probe in probes
    }


def _in_words(violation: Violation) -> str:
    where = " ".join(str(round(edge * 1000)) for edge in violation.box)
    return f"{violation.rule}: {violation.message} (at {where})."
