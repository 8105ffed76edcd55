"""Reads from a testbench how the design is used: its parameters, and the inputs that are legal.

A prompt may rule inputs out in words, as for a one-hot state or a decimal digit. A testbench that
drives a port very often, and yet never with some values, shows the same.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import pyslang
from pyslang.ast import Compilation, CompilationOptions, SymbolKind
from pyslang.syntax import SyntaxKind, SyntaxTree

from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Design, Port
from magnon_verl.volterra.verilog.source import Source

LOG = "volterra_inputs.txt"

_WIDEST, _MOST_VALUES = 32, 100
_FEWEST_REPEATS, _LOG_OF_CHANCE = 4, math.log(1e-6)


@dataclass(frozen=True)
class Scope:
    """The inputs that a testbench keeps to."""

    assume: str | None = None
    has_order: bool = False
    """Whether legal values follow one another by a rule, which `assume` cannot state."""


def overridden_parameters(testbench: str, testbench_top: str, design: Design) -> dict[str, str]:
    """The values that the testbench gives to the design's parameters."""
    source = Source(testbench)
    instantiations = source.find(SyntaxKind.HierarchyInstantiation)
    if not any(each.type.valueText == design.top and each.parameters for each in instantiations):
        return {}
    options = CompilationOptions()
    options.topModules, options.flags = {testbench_top}, gate.AS_LENIENT_AS_SIMULATORS
    compilation, sources = Compilation(pyslang.Bag([options])), pyslang.SourceManager()
    compilation.addSyntaxTree(SyntaxTree.fromText(f"{testbench}\n{design.text}", sources))
    instances: list[Any] = []
    compilation.getRoot().visit(lookup_table={SymbolKind.Instance: instances.append})
    return {
        parameter.name: str(parameter.value)
        for instance in instances
        if instance.definition.name == design.top
        for parameter in instance.body.parameters
        if parameter.kind == SymbolKind.Parameter and parameter.isOverridden and parameter.value
    }


def logging_inputs(design: Design) -> str:
    """The design's text, writing each new value of its narrow inputs to `LOG`."""
    source = Source(design.text)
    names = (f"\\{port.name} " for port in _narrow(design))
    loggers = "".join(
        f' always @({name}) $fstrobe(volterra_report.inputs, "{number} %b", {name});'
        for number, name in enumerate(names)
    )
    for module in source.find(SyntaxKind.ModuleDeclaration):
        if module.header.name.valueText == design.top:
            source.insert_at(source.origin(module.endmodule), loggers + "\n")
    return source.text


def observed(design: Design, log: str) -> Scope:
    """The scope that a log shows."""
    lines = [words for line in log.splitlines() if len(words := line.split()) == 2]
    conditions, has_order = [], False
    for number, port in enumerate(_narrow(design)):
        driven = (bits for place, bits in lines if place == str(number) and not bits.strip("01"))
        values = [int(bits, 2) for bits, _ in groupby(driven)]
        legal = sorted(set(values))
        if len(legal) <= _MOST_VALUES and _is_deliberate(values, 2**port.width):
            choices = (f"{{\\{port.name} }} == {port.width}'d{value}" for value in legal)
            conditions.append(f"({' || '.join(choices)})")
            has_order |= _is_deliberate(list(pairwise(values)), len(legal) * (len(legal) - 1))
    return Scope(" && ".join(conditions) or None, has_order)


def _narrow(design: Design) -> list[Port]:
    inputs = (port for port in design.ports if port.direction == "input" and not port.bounds)
    return [port for port in inputs if 1 < port.width <= _WIDEST]


def _is_deliberate(draws: Sequence[object], possible: int) -> bool:
    """Whether so many draws would not have kept to so few values by chance."""
    seen = len(set(draws))
    if not 0 < seen < possible or len(draws) < _FEWEST_REPEATS * seen:
        return False
    ways = math.log(math.comb(possible, seen))
    return ways + len(draws) * math.log(seen / possible) < _LOG_OF_CHANCE
