"""A netlist as gates between registers."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace

from magnon_verl.volterra.netlist.aig import FALSE, Aig, Word


@dataclass(frozen=True)
class Register:
    """One bit of a flip-flop, a latch or a memory."""

    value: int
    """The variable that stands for what it holds."""
    initial: int | None = None
    edges: tuple[tuple[int, int], ...] = ()
    """Each clock, as a literal that rises, with what is stored when it does."""
    load: int = FALSE
    """While this is true it follows `loaded`: an asynchronous reset, or an open latch."""
    loaded: int = FALSE

    def mapped(self, change: Callable[[int], int]) -> "Register":
        """With each of its inputs changed."""
        edges = tuple((change(clock), change(data)) for clock, data in self.edges)
        return replace(self, edges=edges, load=change(self.load), loaded=change(self.loaded))

    @property
    def pins(self) -> Word:
        """All of its inputs."""
        return [*(literal for edge in self.edges for literal in edge), self.load, self.loaded]


@dataclass(frozen=True)
class Circuit:
    """Logic over the variables `("input", port, bit)`, `("state", ...)` and `("x", number)`.

    A register's variable is named for its signal, so two designs in one graph share it.
    """

    aig: Aig
    outputs: dict[str, Word]
    """An output that floats reads 0 here."""
    floating: dict[str, Word]
    """For each output bit, whether nothing drives it."""
    registers: list[Register]
    unknowns: Word
    """The variables that stand for x, which synthesis may make anything."""
    black_boxes: dict[Hashable, Word] = field(default_factory=dict)
    """The pins of each memory that is too large to be made into registers."""
    stores_floating: bool = False
    """Whether a register can be given a z. It then holds x here."""

    @property
    def roots(self) -> Word:
        """Every literal that is an output, or the input of some state."""
        words = (*self.outputs.values(), *self.floating.values(), *self.black_boxes.values())
        pins = [pin for register in self.registers for pin in register.pins]
        return [literal for word in words for literal in word] + pins

    def substituted(self, values: Mapping[int, int]) -> "Circuit":
        """With these values in the place of variables."""
        roots = self.roots
        new = dict(zip(roots, self.aig.substitute(roots, values), strict=True))
        return self.mapped(new.__getitem__)

    def mapped(self, change: Callable[[int], int]) -> "Circuit":
        """With each of its roots changed."""
        return replace(
            self,
            outputs={name: list(map(change, word)) for name, word in self.outputs.items()},
            floating={name: list(map(change, word)) for name, word in self.floating.items()},
            registers=[register.mapped(change) for register in self.registers],
            black_boxes={key: list(map(change, word)) for key, word in self.black_boxes.items()},
        )
