"""A design that has passed the gate, and the reason why another has not."""

from dataclasses import dataclass
from typing import Literal

from magnon_verl.core import Verdict

Direction = Literal["input", "output", "inout"]


class Rejected(Exception):
    """The answer fails before any simulation. The message is feedback for the model."""

    def __init__(self, reason: str, feedback: str) -> None:
        super().__init__(feedback)
        self.reason = reason

    @property
    def verdict(self) -> Verdict:
        """The failure, as a reward returns it."""
        return Verdict.fail(self.reason, str(self))


@dataclass(frozen=True)
class Port:
    """A port of the top module. `width` counts all its bits."""

    name: str
    direction: Direction
    width: int
    signed: bool = False
    bounds: tuple[int, int] | None = None
    """The first and last index of an unpacked array."""


@dataclass(frozen=True)
class Design:
    """Checked Verilog. Give tools `text` and nothing else: it is what was checked."""

    top: str
    text: str
    """Macros expanded; no comment, directive or attribute."""
    ports: tuple[Port, ...]
    modules: tuple[str, ...]
    """The names that `text` defines."""
    library: str = ""
    """The task's own Verilog that `text` may use, flattened in the same way."""
    parameters: tuple[tuple[str, str], ...] = ()
    """The name and value of each whole-number parameter of the top module."""

    def require_ports(self, wanted: tuple[Port, ...]) -> None:
        """Raise `Rejected` unless these ports are there, with their directions and widths."""
        own = {port.name: port for port in self.ports}
        for port in wanted:
            found = own.get(port.name)
            if not found or (found.direction, found.width) != (port.direction, port.width):
                raise Rejected(
                    "wrong_ports",
                    f"`{self.top}` needs a {port.width}-bit {port.direction} `{port.name}`.",
                )
