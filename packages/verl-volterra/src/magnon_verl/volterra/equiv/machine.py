"""A circuit with its clocks and resets, as a machine that takes one frame of input at a time.

In a frame the data inputs change, and then at most one clock does. Each change runs through the
registers in rounds, as in a simulator, so derived clocks, latches and asynchronous resets behave
as they do there.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from magnon_verl.volterra.equiv.interface import Interface
from magnon_verl.volterra.netlist.aig import FALSE, TRUE, Aig, Word
from magnon_verl.volterra.netlist.circuit import Circuit, Register

_RESET_CYCLES = 2
_ROUNDS_OF_A_LOOP = 3


@dataclass(frozen=True)
class Inputs:
    """The variables that drive both designs, and what the task says about them."""

    interface: Interface
    data: Mapping[str, Word]
    """Every input but the clocks."""
    clocks: Mapping[str, int]
    ticks: Mapping[str, int]
    """For each clock, whether it changes in this frame. The first that asks does."""
    legal: int
    """True for the data that the task allows."""
    example: Mapping[int, int]
    """Legal values for the data."""
    compared: int
    """True for the data under which the outputs count."""

    @cached_property
    def resets(self) -> Word:
        """For each reset, the literal that is true while it acts."""
        return [self.data[name][0] ^ 1 ^ level for name, level in self.interface.resets.items()]


@dataclass(frozen=True)
class Machine:
    """State variables with their next and first values, and what the outputs show."""

    aig: Aig
    following: dict[int, int]
    start: dict[int, int]
    """After reset. These read only variables named `power-up`."""
    shown: list[Word]
    """After each change in a frame: each output's bits, and then whether each of them floats."""
    pulsed: bool
    """Whether a tick is a whole cycle of the clock, not one edge."""

    @cached_property
    def roots(self) -> Word:
        """All that a frame computes."""
        return [*self.following.values(), *(bit for word in self.shown for bit in word)]


def rises_only(circuit: Circuit, inputs: Inputs) -> bool:
    """Whether nothing but the rising edge of one clock matters, which halves the frames."""
    clocks = list(inputs.clocks.values())
    edges = {clock for register in circuit.registers for clock, _ in register.edges}
    if len(clocks) != 1 or not edges <= set(clocks):
        return False
    words = (*circuit.outputs.values(), *circuit.floating.values())
    others = [literal for word in words for literal in word]
    for register in circuit.registers:
        others += [register.load, register.loaded, *(data for _, data in register.edges)]
    return clocks[0] not in circuit.aig.cone(others)[0]


def machine(circuit: Circuit, inputs: Inputs, pulsed: bool) -> Machine:
    """The circuit's machine. `pulsed` needs `rises_only`."""
    aig, settler = circuit.aig, _Settler(circuit)
    levels = {clock: aig.variable("level", name) for name, clock in inputs.clocks.items()}
    values = dict.fromkeys(levels, FALSE) if pulsed else dict(levels)
    # A clock that is made of more than clock inputs needs its last value stored.
    stored = {
        clock: aig.variable("state", "", "clock", number)
        for number, clock in enumerate(settler.clocks)
        if not set(aig.cone([clock])[0]) <= levels.keys()
    }
    last = settler.clock_values(values) | stored
    outputs = [
        bit
        for name in inputs.interface.outputs
        for bit in (*circuit.outputs[name], *circuit.floating[name])
    ]
    settler.settle(values, last)
    shown = [aig.substitute(outputs, values)]
    if levels:
        waiting = TRUE
        for name, clock in inputs.clocks.items():
            values[clock] = aig.differ(values[clock], aig.both(waiting, inputs.ticks[name]))
            waiting = aig.both(waiting, inputs.ticks[name] ^ 1)
        settler.settle(values, last)
        shown += [] if pulsed else [aig.substitute(outputs, values)]
    first_values, first_last = _after_reset(circuit, inputs, settler)
    following = {each.value: values.get(each.value, each.value) for each in circuit.registers}
    start = {each.value: first_values[each.value] for each in circuit.registers}
    for clock, variable in stored.items():
        following[variable], start[variable] = last[clock], first_last[clock]
    for clock, variable in () if pulsed else levels.items():
        following[variable], start[variable] = values[clock], FALSE
    return Machine(aig, following, start, shown, pulsed)


def _after_reset(
    circuit: Circuit, inputs: Inputs, settler: "_Settler"
) -> tuple[dict[int, int], dict[int, int]]:
    """All values, and those of the clocks, after two cycles of every clock under reset."""
    aig = circuit.aig
    values = {**inputs.example, **dict.fromkeys(inputs.clocks.values(), FALSE)}
    values |= {reset & ~1: TRUE ^ reset & 1 for reset in inputs.resets}
    values |= {each: aig.variable("power-up", each) for each in circuit.unknowns}
    for register in circuit.registers:
        unset = register.initial is None
        initial = aig.variable("power-up", register.value) if unset else register.initial
        values[register.value] = initial or FALSE
    last = settler.clock_values(values)
    if inputs.resets:
        settler.settle(values, last)
        for clock in list(inputs.clocks.values()) * _RESET_CYCLES:
            for level in (TRUE, FALSE):
                values[clock] = level
                settler.settle(values, last)
    return values, last


class _Settler:
    """Brings the registers up to date with a change of the inputs."""

    def __init__(self, circuit: Circuit) -> None:
        self.aig = circuit.aig
        edges = (edge for register in circuit.registers for edge in register.edges)
        self.clocks = list(dict.fromkeys(clock for clock, _ in edges))
        self.rounds = _rounds(circuit)

    def clock_values(self, values: Mapping[int, int]) -> dict[int, int]:
        return self._evaluated(self.clocks, values)

    def settle(self, values: dict[int, int], last: dict[int, int]) -> None:
        aig = self.aig
        for registers in self.rounds:
            clocks = self._evaluated([c for each in registers for c, _ in each.edges], values)
            rising = {clock: aig.both(now, last[clock] ^ 1) for clock, now in clocks.items()}
            last.update(clocks)
            loads = self._evaluated([each.load for each in registers], values)
            needed = [data for each in registers for clock, data in each.edges if rising[clock]]
            needed += [each.loaded for each in registers if loads[each.load]]
            now = self._evaluated(needed, values)
            for register in registers if needed else ():
                value = values.get(register.value, register.value)
                for clock, data in register.edges:
                    value = aig.choose(rising[clock], now.get(data, FALSE), value)
                loaded = now.get(register.loaded, FALSE)
                values[register.value] = aig.choose(loads[register.load], loaded, value)

    def _evaluated(self, literals: Word, values: Mapping[int, int]) -> dict[int, int]:
        distinct = list(dict.fromkeys(literals))
        return dict(zip(distinct, self.aig.substitute(distinct, values), strict=True))


def _rounds(circuit: Circuit) -> list[list[Register]]:
    """All registers, then those that these can clock or load, and so on."""
    registers = circuit.registers
    controls = [[each.load, each.loaded, *(c for c, _ in each.edges)] for each in registers]
    literals = list({literal for pins in controls for literal in pins})
    masks = circuit.aig.supports(literals, [register.value for register in registers])
    reads = dict(zip(literals, masks, strict=True))
    rounds: list[list[Register]] = []
    places = list(range(len(registers)))
    while places:
        rounds.append([registers[place] for place in places])
        changed = sum(1 << place for place in places)
        woken = [place for place in places if any(reads[pin] & changed for pin in controls[place])]
        if woken == places:
            return rounds + [rounds[-1]] * _ROUNDS_OF_A_LOOP
        places = woken
    return rounds
