"""Takes out of a circuit the differences that a task leaves open."""

from dataclasses import replace
from random import Random

from magnon_verl.volterra.equiv.interface import Interface
from magnon_verl.volterra.equiv.lanes import ALL, LANES, Logic
from magnon_verl.volterra.equiv.machine import Inputs
from magnon_verl.volterra.netlist.aig import FALSE, TRUE
from magnon_verl.volterra.netlist.circuit import Circuit, Register
from magnon_verl.volterra.netlist.words import resized


def powered_up_as(answer: Circuit, reference: Circuit) -> Circuit:
    """The answer with the reference's initial values, if that has any.

    A register takes the value of the one with its name. Failing that it keeps its own, or is 0.
    """
    given = {r.value: r.initial for r in reference.registers if r.initial is not None}
    if not given:
        return answer
    registers = [replace(r, initial=given.get(r.value, r.initial or 0)) for r in answer.registers]
    return replace(answer, registers=registers)


def with_synchronous_resets(circuit: Circuit, inputs: Inputs) -> Circuit:
    """The circuit with each asynchronous reset waiting for the clock."""
    aig = circuit.aig
    resets = {reset & ~1 for reset in inputs.resets}
    loads = {register.load for register in circuit.registers} - {FALSE}
    by_reset = {load for load in loads if set(aig.cone([load])[0]) <= resets}

    def clocked(register: Register) -> Register:
        on_inputs = all(clock & ~1 in inputs.clocks.values() for clock, _ in register.edges)
        if register.load not in by_reset or not (register.edges and on_inputs):
            return register
        edges = tuple(
            (clock, aig.choose(register.load, register.loaded, data))
            for clock, data in register.edges
        )
        return Register(register.value, register.initial, edges)

    return replace(circuit, registers=list(map(clocked, circuit.registers)))


def forgetful(reference: Circuit, inputs: Inputs) -> Circuit:
    """The reference with x, after a reset, in each register that the reset does not set."""
    if not inputs.resets:
        return reference
    aig, resetting = reference.aig, reference.aig.some(inputs.resets)
    acting = {reset & ~1: TRUE ^ reset & 1 for reset in inputs.resets}
    lost = {each.value: aig.variable("x", "lost", each.value) for each in reference.registers}
    pins = [pin for register in reference.registers for pin in register.pins]
    in_reset = dict(zip(pins, aig.substitute(pins, acting | lost), strict=True))
    logic, rng = Logic(aig, [in_reset[pin] for pin in pins]), Random(0)
    drawn = {variable: rng.getrandbits(LANES) for variable in logic.variables}
    from_zeros, from_ones = (
        dict(zip(pins, logic.ones(drawn | dict.fromkeys(lost.values(), lanes)), strict=True))
        for lanes in (0, ALL)
    )
    names = inputs.interface.resets
    at_once = aig.some(
        reset
        for name, reset in zip(names, inputs.resets, strict=True)
        if name in inputs.interface.asynchronous
    )

    def forgetting(register: Register) -> Register:
        is_set = all(in_reset[data] <= TRUE for _, data in register.edges)
        if is_set or register.load != FALSE or register.initial is not None:
            return register
        unknown, edges = lost[register.value], []
        for clock, data in register.edges:
            # A reset that waits for an enable still sets a constant.
            sets_constant = from_zeros[data] == 0 or from_ones[data] == ALL
            after = in_reset[data] if sets_constant else unknown
            edges.append((clock, aig.choose(resetting, after, data)))
        return Register(register.value, None, tuple(edges), at_once, unknown)

    registers = list(map(forgetting, reference.registers))
    if registers == reference.registers:
        return reference
    return replace(reference, registers=registers, unknowns=[*reference.unknowns, *lost.values()])


def with_ports_of(circuit: Circuit, interface: Interface) -> Circuit:
    """The circuit as a testbench connects it: its ports cut, or filled with zeros, to fit."""
    widths = {name: field.width for name, field in interface.outputs.items()}
    circuit = replace(
        circuit,
        outputs={name: resized(circuit.outputs[name], width) for name, width in widths.items()},
        floating={name: resized(circuit.floating[name], width) for name, width in widths.items()},
    )
    spare = {
        variable: FALSE
        for variable, name in circuit.aig.names.items()
        if name[0] == "input" and name[1] in interface.inputs
        if name[2] >= interface.inputs[name[1]].width
    }
    return circuit.substituted(spare) if spare else circuit
