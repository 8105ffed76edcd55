"""The area and the longest path of logic that ABC has mapped."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from magnon_verl.volterra.ppa.gates import Aiger, Bit
from magnon_verl.volterra.ppa.library import Library
from magnon_verl.volterra.ppa.netlist import Netlist, Storage

ClockEdges = Set[tuple[str | None, int]]


@dataclass(frozen=True, order=True)
class Path:
    """A timing path, with the names of its ends."""

    delay: float
    start: str = "a constant"
    end: str = ""


class Mapped:
    """A netlist whose logic is the library's gates, read from ABC's BLIF."""

    def __init__(self, blif: str, aiger: Aiger, netlist: Netlist, library: Library) -> None:
        self._netlist = netlist
        self.logic_area = 0.0
        self._inputs: dict[str, Bit] = {}
        self._nets: dict[Bit, str] = {}
        self._sources: dict[str, list[tuple[str, float]]] = {}
        """For each net, the nets that it waits for, and for how long after each."""
        for line in blif.replace("\\\n", " ").splitlines():
            keyword, *words = line.split() or [""]
            if keyword == ".inputs":
                self._inputs = dict(zip(words, aiger.inputs, strict=True))
            elif keyword == ".outputs":
                self._nets = dict(zip(aiger.outputs, words, strict=True))
            elif keyword == ".barbuf":
                self._sources[words[1]] = [(words[0], 0.0)]
            elif keyword == ".gate":
                gate = library.gates[words[0]]
                *pins, (_, output) = (word.split("=") for word in words[1:])
                self.logic_area += gate.area
                self._sources[output] = [
                    (net, gate.delays.get(pin, gate.delays.get("*", 0.0))) for pin, net in pins
                ]

    def critical_path(self, edges: ClockEdges) -> Path:
        """The longest path between ports and flip-flops that are clocked on these edges.

        A path runs on through other storage, and through clock and reset pins. Otherwise a latch,
        or a flip-flop on the other edge, would halve a delay without making anything faster.
        """
        netlist = self._netlist
        sources = dict(self._sources)
        starts: dict[str, str] = {}
        for net, bit in self._inputs.items():
            storage = netlist.storage.get(bit)
            starts[net] = storage.name if storage else netlist.inputs[bit]
            through = self._passing(storage, edges) if storage else ()
            sources[net] = [(self._nets[pin], 0.0) for pin in through if pin in self._nets]
        ends = list(netlist.outputs.items())
        ends += [(each.name, pin) for each in netlist.storage.values() for pin in each.pins]
        arrivals: dict[str, Path] = {}
        for net in _in_order(list(self._nets.values()), sources):
            paths = (
                Path(arrivals[source].delay + delay, arrivals[source].start)
                for source, delay in sources.get(net, ())
                if source in arrivals
            )
            latest = max(paths, default=Path(0.0))
            arrivals[net] = Path(0.0, starts[net]) if net in starts and not latest.delay else latest
        reached = ((name, arrivals[self._nets[bit]]) for name, bit in ends if bit in self._nets)
        return max((Path(at.delay, at.start, name) for name, at in reached), default=Path(0.0))

    def _passing(self, storage: Storage, edges: ClockEdges) -> tuple[Bit, ...]:
        if storage.kind != "latch" and self._netlist.clock_edge(storage) in edges:
            return storage.clock, *storage.asynchronous
        return storage.pins


def _in_order(nets: list[str], sources: dict[str, list[tuple[str, float]]]) -> Iterator[str]:
    """Each net after those that it waits for. A loop through a latch is followed once."""
    seen: set[str] = set()
    waiting = [(net, False) for net in nets]
    while waiting:
        net, ready = waiting.pop()
        if ready:
            yield net
        elif net not in seen:
            seen.add(net)
            waiting.append((net, True))
            waiting += [(source, False) for source, _ in sources.get(net, ())]
