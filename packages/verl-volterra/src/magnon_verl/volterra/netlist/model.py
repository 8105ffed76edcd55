"""A flat module, as Yosys's `write_json` gives it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

Bit = int | str
"""A net's number, or the constant 0, 1, x or z."""

_OUTPUT_PORTS = ("Y", "Q")
_NOT_HARDWARE = ("$print", "$check", "$assert", "$assume", "$cover", "$scopeinfo")


@dataclass(frozen=True, eq=False)
class Cell:
    """A gate, a word-level operator, a register or a port of a memory."""

    name: str
    type: str
    parameters: Mapping[str, str]
    inputs: Mapping[str, list[Bit]]
    output: list[Bit]

    def number(self, parameter: str) -> int:
        """A numeric parameter, or 0 if the cell has none of that name."""
        return int(self.parameters.get(parameter, "0"), 2)


@dataclass(frozen=True)
class Memory:
    """An array that is kept whole. `first` is its lowest address."""

    width: int
    size: int
    first: int


@dataclass(frozen=True)
class Netlist:
    """Unoptimised, so that every register and signal has the name that its author gave it."""

    inputs: Mapping[str, list[Bit]]
    outputs: Mapping[str, list[Bit]]
    """An inout port is both."""
    cells: list[Cell]
    wires: Mapping[str, list[Bit]]
    """The signals of the source."""
    initial: Mapping[Bit, int]
    memories: Mapping[str, Memory]

    @classmethod
    def from_json(cls, module: Mapping[str, Any]) -> Self:
        """Read one module."""
        ports, nets = module["ports"].items(), module["netnames"].items()
        initial = {
            bit: int(value)
            for _, net in nets
            if "init" in net["attributes"]
            for bit, value in zip(net["bits"], net["attributes"]["init"][::-1], strict=False)
            if value in "01"
        }
        cells = module["cells"].items()
        return cls(
            inputs={name: port["bits"] for name, port in ports if port["direction"] != "output"},
            outputs={name: port["bits"] for name, port in ports if port["direction"] != "input"},
            cells=[_cell(name, cell) for name, cell in cells if cell["type"] not in _NOT_HARDWARE],
            wires={name: net["bits"] for name, net in nets if not name.startswith("$")},
            initial=initial,
            memories={
                name: Memory(memory["width"], memory["size"], memory["start_offset"])
                for name, memory in module.get("memories", {}).items()
            },
        )


def _cell(name: str, cell: Mapping[str, Any]) -> Cell:
    inputs = dict(cell["connections"])
    ports = ("DATA",) if cell["type"].startswith("$memrd") else _OUTPUT_PORTS
    output = [bit for port in ports for bit in inputs.pop(port, ())]
    return Cell(name, cell["type"], cell["parameters"], inputs, output)
