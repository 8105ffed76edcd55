"""Compares netlists with that of one reference: cheap methods first, and the solver last."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, tee
from random import Random
from typing import Literal

from magnon_verl.volterra.equiv import leeway, miter, pairing, solver, traffic
from magnon_verl.volterra.equiv.assumption import legal_inputs
from magnon_verl.volterra.equiv.explain import History
from magnon_verl.volterra.equiv.interface import Interface, find_interface
from magnon_verl.volterra.equiv.lanes import LANES, Frame, Logic, Rails, Simulator, faults
from magnon_verl.volterra.equiv.machine import Inputs, Machine, machine, rises_only
from magnon_verl.volterra.equiv.stimulus import literals
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.netlist import gates
from magnon_verl.volterra.netlist.aig import TRUE, Aig
from magnon_verl.volterra.netlist.circuit import Circuit
from magnon_verl.volterra.netlist.model import Netlist
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.floating import HAS_Z

# Shares of the budget. Together they leave time for synthesis and simulation.
_MATCHING_SHARE, _FIRST_SEARCH_SHARE, _LAST_SEARCH_SHARE = 0.2, 0.02, 0.25
# A simulation's frames are cut so that they, times its gates, stay below these.
# The second is for each second of the budget.
_QUICK_WORK, _WORK_A_SECOND = 300_000, 1_000_000
_QUICK_FRAMES, _FEWEST_FRAMES, _LONGER = 64, 8, 16
_MANY_LANES = 8


@dataclass(frozen=True)
class Outcome:
    """What a comparison showed, and which method showed it."""

    reason: Literal["proved", "mismatch", "simulated", "unproved"]
    """`simulated`: no difference was seen. `unproved`: and simulation cannot vouch for that."""
    feedback: str
    method: Literal["proof", "simulation"] = "simulation"


PROVED = Outcome("proved", "Proved equivalent to the reference.", "proof")


class Prover:
    """The reference as gates, with all that its answers share. Raises `TooLarge`, `TaskError`."""

    def __init__(self, task: EquivTask, design: Design, netlist: Netlist, cpu_s: float) -> None:
        self._task, self._cpu_s = task, cpu_s
        self._numbers = literals(design.text)
        circuit = gates.build(netlist, Aig())
        self.inputs = _inputs(task, design, circuit, cpu_s)
        whole = self._loosened(circuit)
        self._circuit = whole if task.survives_reset else leeway.forgetful(whole, self.inputs)
        has_initial_values = any(register.initial is not None for register in circuit.registers)
        lenient = self._circuit is not whole or (has_initial_values and not task.initial_values)
        self.is_exact = task.reset_timing and not task.assume and not lenient
        """Whether a proof covers all that the reference does, with nothing left open."""
        self.has_initial_values = has_initial_values
        has_z = bool(HAS_Z.search(design.library + design.text))
        self.stores_floating = has_z and circuit.stores_floating
        """Whether a register is given a z, which the model knows only as x."""
        self._simulator: Simulator | None = None
        self._quick: list[Frame] = []
        self._expected: list[Rails] = []
        if not circuit.black_boxes:
            pulsed = rises_only(self._circuit, self.inputs)
            self._simulator = Simulator(machine(self._circuit, self.inputs, pulsed))
            wanted = _QUICK_FRAMES if circuit.registers else _FEWEST_FRAMES
            count = _affordable(wanted, _QUICK_WORK, self._simulator)
            self._quick = list(islice(self._frames("quick", self._numbers), count))
            self._expected = list(self._simulator.run(self._quick, None))

    @property
    def is_complete(self) -> bool:
        """False if a memory is too large to model, which leaves only `matches`."""
        return self._simulator is not None

    def unknown_outputs(self) -> set[int]:
        """The places, in the interface's vector of outputs, of bits that are never 0 or 1."""
        assert self._simulator
        outputs = self.inputs.interface.outputs.values()
        unseen = {2 * f.offset + bit: f.offset + bit for f in outputs for bit in range(f.width)}
        count = _affordable(self._task.cycles, _WORK_A_SECOND, self._simulator)
        longer = self._simulator.run(islice(self._frames("long", self._numbers), count), None)
        for trace in (self._expected, longer):
            for rails in trace:
                unseen = {place: bit for place, bit in unseen.items() if not any(rails[place])}
                if not unseen:
                    return set()
        return set(unseen.values())

    def doubtful_outputs(self) -> set[int]:
        """The places of bits that stay x in many runs, if some register is never 0 or 1."""
        assert self._simulator
        unknown = [LANES - (high | low).bit_count() for high, low in self._expected[-1]]
        doubtful = {
            field.offset + bit
            for field in self.inputs.interface.outputs.values()
            for bit in range(field.width)
            if unknown[2 * field.offset + bit] >= _MANY_LANES
        }
        if not doubtful:
            return set()
        ours = self._simulator.machine
        *_, state = Simulator(replace(ours, shown=[list(ours.following)])).run(self._quick, None)
        return doubtful if (0, 0) in state else set()

    def circuit_of(self, netlist: Netlist, aig: Aig | None = None) -> Circuit:
        """An answer's gates, in a graph that has the reference's too. Raises `TooLarge`."""
        circuit = gates.build(netlist, aig or self._circuit.aig.copy())
        circuit = leeway.with_ports_of(circuit, self.inputs.interface)
        if not self._task.initial_values:
            circuit = leeway.powered_up_as(circuit, self._circuit)
        return self._loosened(circuit)

    def matches(self, answer: Circuit) -> bool:
        """Whether the designs are proved equivalent by cutting them at same-named registers."""
        cut = miter.at_registers(self._circuit, answer, self.inputs)
        if cut is None or self.stores_floating:
            return False
        logic, rng = Logic(cut.aig, [cut.differs]), Random(self._task.seed)
        if logic.ones({each: rng.getrandbits(LANES) for each in logic.variables}) != [0]:
            return False
        return solver.is_never_true(cut, _MATCHING_SHARE * self._cpu_s)

    def compare(self, answer: Circuit, netlist: Netlist, numbers: Sequence[int]) -> Outcome:
        """Compare from reset. `numbers` are those in the answer's text. Raises `TooLarge`."""
        assert self._simulator
        ours = self._simulator
        expected: Iterable[Rails] | None = self._expected
        if ours.machine.pulsed and not rises_only(answer, self.inputs):
            reference = replace(self._circuit, aig=answer.aig)
            ours, expected = Simulator(machine(reference, self.inputs, pulsed=False)), None
        theirs = Simulator(machine(answer, self.inputs, ours.machine.pulsed))
        if fault := self._fault(ours, theirs, self._quick, expected):
            return Outcome("mismatch", fault)
        if fault := self._fault_at_power_up(answer, ours.machine.pulsed):
            return Outcome("mismatch", fault)
        if names := pairing.partners(self._circuit, answer, ours, theirs, self._quick):
            renamed = pairing.renamed(answer, names)
            if self.matches(self._multiplied_alike(netlist, answer, names) or renamed):
                return PROVED
            theirs = Simulator(machine(renamed, self.inputs, ours.machine.pulsed))
        whole = miter.from_reset(ours.machine, theirs.machine, self.inputs)
        if outcome := self._search(ours, theirs, whole, _FIRST_SEARCH_SHARE):
            return outcome
        work = int(_WORK_A_SECOND * self._cpu_s)
        count = _affordable(_LONGER * self._task.cycles, work, ours, theirs)
        frames = islice(self._frames("long", [*self._numbers, *numbers]), count)
        moved = _Movement()
        if fault := self._fault(ours, theirs, frames, watcher=moved):
            return Outcome("mismatch", fault)
        if outcome := self._search(ours, theirs, whole, _LAST_SEARCH_SHARE):
            return outcome
        for name, places in moved.still_outputs(self.inputs.interface).items():
            part = miter.from_reset(ours.machine, theirs.machine, self.inputs, places)
            outcome = self._search(ours, theirs, part, _FIRST_SEARCH_SHARE)
            if outcome is not PROVED:
                feedback = f"`{name}` changes too rarely to simulate, and is not proved to match."
                return outcome or Outcome("unproved", feedback)
        return Outcome("simulated", f"Not proved; no difference in {LANES} runs of {count} steps.")

    def _fault_at_power_up(self, answer: Circuit, pulsed: bool) -> str | None:
        """An initial value that is not the reference's, which the first reset would hide."""
        if not (self._task.initial_values and self.has_initial_values and self.inputs.resets):
            return None
        inputs = replace(self.inputs, interface=replace(self.inputs.interface, resets={}))
        expected, actual = (
            Simulator(machine(circuit, inputs, pulsed)).run(self._quick, None)
            for circuit in (replace(self._circuit, aig=answer.aig), answer)
        )
        history = History(inputs, pulsed=pulsed, has_state=True)
        compared = Logic(answer.aig, [inputs.compared])
        for frame, wanted, got in zip(self._quick, expected, actual, strict=True):
            history.add(frame)
            if lanes := faults(wanted, got) & compared.ones(frame)[0]:
                return history.describe(wanted, got, lanes)
        return None

    def _multiplied_alike(
        self, netlist: Netlist, answer: Circuit, names: dict[int, int]
    ) -> Circuit | None:
        """An answer with a multiplier, built anew: its operands' order follows their variables."""
        if all(cell.type != "$mul" for cell in netlist.cells):
            return None
        aig = answer.aig.copy()
        aig.alias(names)
        # A register that no output needs may have had one of the new names already.
        with suppress(Rejected):
            return self.circuit_of(netlist, aig)
        return None

    def _search(
        self, ours: Simulator, theirs: Simulator, problem: miter.Miter, share: float
    ) -> Outcome | None:
        finding = solver.search(problem, share * self._cpu_s)
        if finding.proved:
            return PROVED
        # A counterexample counts only once simulation has confirmed it.
        fault = self._fault(ours, theirs, finding.counterexample)
        return Outcome("mismatch", fault, "proof") if fault else None

    def _fault(
        self,
        ours: Simulator,
        theirs: Simulator,
        frames: Iterable[Frame],
        expected: Iterable[Rails] | None = None,
        watcher: "_Movement | None" = None,
    ) -> str | None:
        played, for_ours, for_theirs = tee(frames, 3)
        if expected is None:
            expected = ours.run(for_ours, None)
        del for_ours
        actual = theirs.run(for_theirs, Random(self._task.seed))
        history = History(
            self.inputs, pulsed=ours.machine.pulsed, has_state=_has_state(ours, theirs)
        )
        compared = Logic(ours.machine.aig, [self.inputs.compared])
        for frame, wanted, got in zip(played, expected, actual, strict=True):
            history.add(frame)
            if watcher:
                watcher.see(wanted)
            lanes = faults(wanted, got)
            if lanes := lanes and lanes & compared.ones(frame)[0]:
                return history.describe(wanted, got, lanes)
        return None

    def _frames(self, purpose: str, numbers: Sequence[int]) -> Iterator[Frame]:
        rng = Random(f"{self._task.seed}/{purpose}")
        return traffic.frames(self._circuit.aig, self.inputs, numbers, rng)

    def _loosened(self, circuit: Circuit) -> Circuit:
        if self._task.reset_timing:
            return circuit
        return leeway.with_synchronous_resets(circuit, self.inputs)


class _Movement:
    """Which of the reference's output bits a simulation has shown both as 0 and as 1."""

    def __init__(self) -> None:
        self._seen: Rails = []

    def see(self, rails: Rails) -> None:
        pairs = zip(rails, self._seen or rails, strict=True)
        self._seen = [
            (high | was_high, low | was_low) for (high, low), (was_high, was_low) in pairs
        ]

    def still_outputs(self, interface: Interface) -> dict[str, range]:
        """Each output that never moved, with the places of its bits."""
        places = {
            name: range(2 * field.offset, 2 * (field.offset + field.width))
            for name, field in interface.outputs.items()
        }
        return {
            name: span
            for name, span in places.items()
            if not any(all(self._seen[place]) for place in span)
        }


def _has_state(*simulators: Simulator) -> bool:
    machines: list[Machine] = [simulator.machine for simulator in simulators]
    return any(each.following for each in machines)


def _affordable(frames: int, work: int, *simulators: Simulator) -> int:
    size = sum(len(each.frame) + len(each.machine.roots) for each in simulators)
    return min(frames, max(work // size, _FEWEST_FRAMES))


def _inputs(task: EquivTask, design: Design, circuit: Circuit, cpu_s: float) -> Inputs:
    aig = circuit.aig
    edges = [clock for register in circuit.registers for clock, _ in register.edges]
    clocking = {aig.names[variable][:2] for variable in aig.cone(edges)[0]}
    also_clocks = [port.name for port in design.ports if ("input", port.name) in clocking]
    interface = find_interface(design, task.clocks, task.resets, also_clocks)
    data = {
        name: [aig.variable("input", name, bit) for bit in range(field.width)]
        for name, field in interface.inputs.items()
    }
    clocks = {name: data.pop(name)[0] for name in interface.clocks}
    legal, example = TRUE, {bit: 0 for word in data.values() for bit in word}
    if task.assume:
        legal, example = legal_inputs(design, task.assume, aig, data, cpu_s)
    ticks = {name: aig.variable("tick", name) for name in clocks}
    inputs = Inputs(interface, data, clocks, ticks, legal, example, compared=TRUE)
    return inputs if task.reset_timing else replace(inputs, compared=aig.some(inputs.resets) ^ 1)
