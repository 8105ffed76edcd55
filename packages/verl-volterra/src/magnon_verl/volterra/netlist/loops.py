"""Ties up the bits that were used before their value was built.

Most belong to a word that feeds its own other bits, as a carry chain does. The rest are true
loops, which hold state as a latch that never closes would.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from magnon_verl.volterra.netlist.aig import TRUE
from magnon_verl.volterra.netlist.circuit import Circuit, Register


def tied(circuit: Circuit, definitions: Mapping[int, int]) -> Circuit:
    """The circuit with each of these variables replaced by its value, or made a register."""
    variables = list(definitions)
    reads = circuit.aig.supports(list(definitions.values()), variables)
    cut = [variables[place] for place in _feedback(reads)]
    latches = [Register(each, load=TRUE, loaded=definitions[each]) for each in cut]
    circuit = replace(circuit, registers=circuit.registers + latches)
    acyclic = {each: definitions[each] for each in definitions.keys() - cut}
    roots = circuit.roots
    values = dict(zip(roots, circuit.aig.expand(roots, acyclic), strict=True))
    return circuit.mapped(values.__getitem__)


def _feedback(reads: list[int]) -> Iterator[int]:
    """Nodes without which a graph has no cycle. `reads` has each node's edges as a mask."""
    unvisited = (1 << len(reads)) - 1
    path: list[int] = []
    on_path = 0
    while unvisited or path:
        ahead = unvisited & reads[path[-1]] if path else unvisited
        if ahead:
            path.append(ahead.bit_length() - 1)
            unvisited ^= 1 << path[-1]
            on_path |= 1 << path[-1]
            continue
        node = path.pop()
        if reads[node] & on_path:
            yield node
        on_path ^= 1 << node
