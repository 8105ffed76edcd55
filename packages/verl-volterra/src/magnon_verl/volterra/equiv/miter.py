"""Builds the literal that is true if an answer differs from a defined bit of the reference.

An x in the reference permits anything. An x or an unset register in the answer is a free
variable, since hardware will make it 0 or 1 and the answer must be right either way.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from magnon_verl.volterra.equiv.machine import Inputs, Machine
from magnon_verl.volterra.netlist.aig import FALSE, TRUE, Aig, Word
from magnon_verl.volterra.netlist.circuit import Circuit


@dataclass(frozen=True)
class Miter:
    """`differs` over inputs and over latches that start at 0, each with its next value."""

    aig: Aig
    differs: int
    latches: Mapping[int, int]


def at_registers(reference: Circuit, answer: Circuit, inputs: Inputs) -> Miter | None:
    """With no state: the outputs and the inputs of same-named registers, given equal registers.

    If this is never true the designs are equivalent, by induction. The converse does not hold.
    None if the registers cannot be paired.
    """
    aig = answer.aig
    if reference.black_boxes.keys() != answer.black_boxes.keys():
        return None
    # Each has when it matters, the reference's literal, and the answer's.
    pins: list[tuple[int, int, int]] = []
    for name in reference.outputs:
        pins += _pairs(inputs.compared, reference.outputs[name], answer.outputs[name])
        pins += _pairs(inputs.compared, reference.floating[name], answer.floating[name])
    for shape, word in reference.black_boxes.items():
        pins += _pairs(TRUE, word, answer.black_boxes[shape])
    unknowns = dict.fromkeys(reference.unknowns, FALSE)
    partners = {register.value: register for register in answer.registers}
    for ours in reference.registers:
        theirs = partners.get(ours.value)
        if not theirs:
            continue
        if ours.initial not in (None, theirs.initial) or len(ours.edges) != len(theirs.edges):
            return None
        loads_matter = ours.load ^ 1 if ours.loaded in unknowns else TRUE
        pins += [(loads_matter, ours.load, theirs.load), (ours.load, ours.loaded, theirs.loaded)]
        for (clock, data), (other_clock, other_data) in zip(ours.edges, theirs.edges, strict=True):
            pins += [(TRUE, clock, other_clock), (ours.load ^ 1, data, other_data)]
    pins = [(when, wanted, got) for when, wanted, got in pins if wanted != got]
    known = aig.known([wanted for _, wanted, _ in pins], unknowns)
    differs = aig.some(
        aig.every((when, is_known, aig.differ(wanted, got)))
        for (when, wanted, got), is_known in zip(pins, known, strict=True)
    )
    # The reset that comes before the first frame need not be legal.
    allowed = aig.either(inputs.legal, aig.every(inputs.resets) if inputs.resets else FALSE)
    return Miter(aig, aig.both(allowed if partners else inputs.legal, differs), {})


def _pairs(when: int, wanted: Word, got: Word) -> list[tuple[int, int, int]]:
    return [(when, *pair) for pair in zip(wanted, got, strict=True)]


def from_reset(
    reference: Machine, answer: Machine, inputs: Inputs, only: Collection[int] | None = None
) -> Miter:
    """Over every sequence of frames. `only` picks outputs by their places in `shown`."""
    aig = answer.aig
    latches: dict[int, int] = {}
    ours = _with_knowledge(reference, aig)
    expected = _unrolled(ours, "reference", latches)
    actual = _unrolled(answer, "answer", latches)
    differs = FALSE
    for shown, got in zip(expected, actual, strict=True):
        wanted, known = shown[: len(got)], shown[len(got) :]
        for place in range(len(got)) if only is None else only:
            fault = aig.both(known[place], aig.differ(wanted[place], got[place]))
            differs = aig.either(differs, fault)
    legal = inputs.legal
    if legal != TRUE:
        strayed = aig.variable("latch", "strayed")
        legal = aig.both(legal, strayed ^ 1)
        latches[strayed] = legal ^ 1
    return Miter(aig, aig.every((legal, inputs.compared, differs)), latches)


def _with_knowledge(machine: Machine, aig: Aig) -> Machine:
    """The machine with state that tracks which bits are x. It shows that after its outputs."""
    variables = aig.cone([*machine.roots, *machine.start.values()])[0]
    unknown = {each: FALSE for each in variables if aig.names[each][0] in ("x", "power-up")}
    state, following = list(machine.following), list(machine.following.values())
    known_at_start = aig.known([machine.start[each] for each in state], unknown)
    reads = aig.supports(following, [*state, *unknown])
    doubtful = (1 << len(unknown)) - 1 << len(state)
    doubtful |= sum(1 << place for place, known in enumerate(known_at_start) if known != TRUE)
    while True:
        wider = doubtful | sum(1 << place for place, mask in enumerate(reads) if mask & doubtful)
        if wider == doubtful:
            break
        doubtful = wider
    places = [place for place in range(len(state)) if doubtful >> place & 1]
    flags = [aig.variable("known", state[place]) for place in places]
    knowledge = unknown | {state[place]: flag for place, flag in zip(places, flags, strict=True)}
    known_next = aig.known([following[place] for place in places], knowledge)
    return Machine(
        aig,
        machine.following | dict(zip(flags, known_next, strict=True)),
        machine.start | {flag: known_at_start[p] for p, flag in zip(places, flags, strict=True)},
        [word + aig.known(word, knowledge) for word in machine.shown],
        machine.pulsed,
    )


def _unrolled(machine: Machine, owner: str, latches: dict[int, int]) -> list[Word]:
    """Add latches for the machine's state, and return what it shows in terms of them."""
    aig = machine.aig
    started = aig.variable("latch", "started")
    stored, values = [], {}
    for variable, first in machine.start.items():
        latch = aig.variable("latch", owner, variable)
        if first <= TRUE:
            values[variable] = latch ^ first
        else:
            latches[started] = TRUE
            values[variable] = aig.choose(started, latch, first)
        stored.append((latch, int(first == TRUE), machine.following[variable]))
    roots = machine.roots
    now = dict(zip(roots, aig.substitute(roots, values), strict=True))
    latches.update((latch, now[following] ^ inverted) for latch, inverted, following in stored)
    return [[now[bit] for bit in word] for word in machine.shown]
