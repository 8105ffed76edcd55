"""Finds latches, and bits with no driver or several, in a flat yosys netlist."""

from collections import defaultdict
from collections.abc import Iterator

from pydantic import BaseModel

from magnon_verl.volterra.netlist.model import Bit

Finding = tuple[str, list[str]]
"""A rule that is broken, with the names of the signal that breaks it."""

_LATCHES = ("$dlatch", "$adlatch", "$dlatchsr", "$sr")


class _Wire(BaseModel):
    bits: list[Bit]
    direction: str = ""


class _Cell(BaseModel):
    type: str
    parameters: dict[str, str | int] = {}
    port_directions: dict[str, str] = {}
    connections: dict[str, list[Bit]]

    def bits(self, direction: str) -> list[Bit]:
        ports = (port for port, way in self.port_directions.items() if way == direction)
        return [bit for port in ports for bit in self.connections.get(port, ())]


class Netlist(BaseModel):
    """One module of `write_json`, unoptimised: each assignment is still a buffer of its own."""

    ports: dict[str, _Wire]
    cells: dict[str, _Cell]
    netnames: dict[str, _Wire]

    def findings(self, always_open: set[Bit]) -> Iterator[Finding]:
        """Each bit that breaks a rule. A latch whose enable is in `always_open` is a wire."""
        drivers: dict[Bit, list[tuple[_Cell, int]]] = defaultdict(list)
        for cell in self.cells.values():
            for position, bit in enumerate(cell.bits("output")):
                drivers[bit].append((cell, position))
        names: dict[Bit, list[str]] = defaultdict(list)
        for name, wire in self.netnames.items():
            for bit in wire.bits if not name.startswith("$") else ():
                names[bit].append(name)
        external = {b for p in self.ports.values() if p.direction != "output" for b in p.bits}
        for bit, sources in drivers.items():
            if len(sources) > 1 and not all(_can_float(*source, drivers) for source in sources):
                yield "multiple_drivers", names[bit]
        for bit in self._observable(drivers) - {"0", "1", "x", "z"}:
            sources = drivers.get(bit, [])
            if any(c.type in _LATCHES and _enable(c) not in always_open for c, _ in sources):
                yield "latch", names[bit]
            # The reader ties a variable that nothing assigns to x.
            if bit not in external and all(_buffered(*source) in ("x", "z") for source in sources):
                yield "undriven_output", names[bit]
        for name, port in self.ports.items():
            if port.direction == "output" and {"x", "z"}.intersection(port.bits):
                yield "undriven_output", [name]

    def latch_enables(self) -> set[Bit]:
        """The bits that open a latch."""
        enables = (_enable(cell) for cell in self.cells.values())
        return {bit for bit in enables if bit is not None}

    def _observable(self, drivers: dict[Bit, list[tuple[_Cell, int]]]) -> set[Bit]:
        """The bits that can affect an output. Synthesis removes the rest, latches included."""
        waiting = [bit for p in self.ports.values() if p.direction != "input" for bit in p.bits]
        for cell in self.cells.values():
            if cell.type.startswith("$memwr"):
                waiting += cell.bits("input")
        seen: set[Bit] = set()
        followed: set[int] = set()
        while waiting:
            if (bit := waiting.pop()) in seen:
                continue
            seen.add(bit)
            for cell, position in drivers.get(bit, ()):
                if (source := _buffered(cell, position)) is not None:
                    waiting.append(source)
                elif id(cell) not in followed:
                    followed.add(id(cell))
                    waiting += cell.bits("input")
        return seen


def _enable(cell: _Cell) -> Bit | None:
    active_high = cell.type == "$dlatch" and str(cell.parameters["EN_POLARITY"]).endswith("1")
    return cell.connections["EN"][0] if active_high else None


def _buffered(cell: _Cell, position: int) -> Bit | None:
    return cell.connections["A"][position] if cell.type == "$buf" else None


def _can_float(cell: _Cell, position: int, drivers: dict[Bit, list[tuple[_Cell, int]]]) -> bool:
    """Whether this is a tri-state driver, perhaps behind buffers. Those may share a bus."""
    seen: set[Bit] = set()
    while (source := _buffered(cell, position)) is not None and source not in seen:
        seen.add(source)
        if not drivers.get(source):
            return False
        cell, position = drivers[source][0]
    return cell.type == "$tribuf"
