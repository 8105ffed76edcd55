"""Estimates a design's area and delay: the mean of several mappings of its logic."""

from dataclasses import dataclass
from statistics import fmean

from magnon_verl.core import BudgetExceeded
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.ppa.abc import abc
from magnon_verl.volterra.ppa.arithmetic import Carries
from magnon_verl.volterra.ppa.gates import Aiger, Canonical
from magnon_verl.volterra.ppa.library import Library
from magnon_verl.volterra.ppa.netlist import Netlist, read_netlist
from magnon_verl.volterra.ppa.task import Objective
from magnon_verl.volterra.ppa.timing import Mapped, Path
from magnon_verl.volterra.verilog.design import Design, Rejected

_CARRIES: dict[Objective, Carries] = {
    "area": "ripple",
    "area_delay": "brent_kung",
    "delay": "sklansky",
}
_SCRIPTS: dict[Objective, str] = {
    "area": "dc2; dch -C 100; amap -m -C 100",
    "area_delay": "&get -n; &dch -C 100; &nf -C 8 -R 10; &put",
    "delay": "&get -n; &dch -C 100; &nf -C 8; &put",
}
# Large designs need fewer orders: their many parts average out among themselves.
_GATES_IN_ALL_ORDERS = 2400
_MOST_ORDERS = 6


@dataclass(frozen=True)
class Estimate:
    """A design's size and speed before placement."""

    area: float
    delay: float
    path: Path
    """The critical path of the mapping that is nearest to the mean."""
    storage_bits: int
    costs: tuple[float, ...]
    """The objective's value in each mapping."""

    @property
    def cost(self) -> float:
        """The objective's value."""
        return fmean(self.costs)


class Estimator:
    """Measures a reference, and then any other design in just the same way."""

    def __init__(
        self, reference: Design, objective: Objective, library: Library, limits: sandbox.Limits
    ) -> None:
        self._objective = objective
        self._library = library
        self._limits = limits
        netlist = read_netlist(reference, _CARRIES[objective], limits.cpu_s)
        flops = (each for each in netlist.storage.values() if each.kind != "latch")
        self._edges = {netlist.clock_edge(each) for each in flops}
        logic = _logic(netlist)
        self._orders = max(1, min(_MOST_ORDERS, _GATES_IN_ALL_ORDERS // max(logic.size, 1)))
        self.reference = self._estimate(netlist, logic)

    def estimate(self, design: Design) -> Estimate:
        """Raises `Rejected` or `BudgetExceeded`."""
        netlist = read_netlist(design, _CARRIES[self._objective], self._limits.cpu_s)
        return self._estimate(netlist, _logic(netlist))

    def _estimate(self, netlist: Netlist, logic: Canonical) -> Estimate:
        library = self._library
        for each in netlist.storage.values():
            if each.kind not in library.storage:
                cell = each.kind.replace("_", " ")
                raise Rejected("not_synthesizable", f"The library has no {cell} for `{each.name}`.")
        stored = sum(library.storage[each.kind] for each in netlist.storage.values())
        aigers = [logic.aiger(seed) for seed in range(self._orders)]
        blifs = self._map(aigers) if aigers[0].outputs else [""] * len(aigers)
        mappings = [Mapped(*pair, netlist, library) for pair in zip(blifs, aigers, strict=True)]
        paths = [mapped.critical_path(self._edges) for mapped in mappings]
        # Bare wires count as one gate, so that two costs always have a ratio.
        areas = [max(stored + mapped.logic_area, library.least_area) for mapped in mappings]
        delays = [max(path.delay, library.least_delay) for path in paths]
        products = [area * delay for area, delay in zip(areas, delays, strict=True)]
        costs = {"area": areas, "delay": delays, "area_delay": products}[self._objective]
        delay = fmean(delays)
        typical = min(paths, key=lambda path: abs(path.delay - delay))
        return Estimate(fmean(areas), delay, typical, len(netlist.storage), tuple(costs))

    def _map(self, aigers: list[Aiger]) -> list[str]:
        with sandbox.scratch() as folder:
            (folder / "cells.genlib").write_text(self._library.genlib)
            commands = ["read_genlib cells.genlib"]
            for order, aiger in enumerate(aigers):
                (folder / f"{order}.aig").write_bytes(aiger.data)
                script = _SCRIPTS[self._objective]
                commands += [f"read {order}.aig", script, f"write_blif {order}.blif"]
            result = abc(folder, commands, self._limits)
            if result.exceeded:
                raise BudgetExceeded("Mapping the design used up its budget.", result.exceeded)
            files = [folder / f"{order}.blif" for order in range(len(aigers))]
            if not result.ok or not files[-1].exists():
                raise Rejected("not_synthesizable", "ABC cannot map the design to the library.")
            return [file.read_text() for file in files]


def _logic(netlist: Netlist) -> Canonical:
    feeding = {bit: each.pins for bit, each in netlist.storage.items()}
    pins = [pin for each in feeding.values() for pin in each]
    # Cells come for either level of a clock or a reset, so those need no inverter.
    free = {pin for each in feeding.values() for pin in each[1:] if pin & ~1 in netlist.inputs}
    wanted = [*netlist.outputs.values(), *(pin for pin in pins if pin not in free)]
    # ABC would put a buffer on a bare wire.
    nodes = netlist.gates.nodes
    gated = [bit for bit in wanted if bit > 1 and (bit & 1 or nodes[bit >> 1][1])]
    return Canonical(netlist.gates, gated, feeding)
