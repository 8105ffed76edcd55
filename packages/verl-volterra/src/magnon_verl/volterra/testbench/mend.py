"""Mends the kinds of defect that public testbenches, references and prompts have."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.verilog.design import Design, Port, Rejected
from magnon_verl.volterra.verilog.source import Source, nodes, tokens

Told = Callable[[str], None]

_FLOATING = re.compile(r"\d*'[bodh]?z+", re.IGNORECASE)
_STATES_FLOATING = re.compile(r"imped|\b(?:hi|high)[- ]?z|'[bodh]?z|\bzz|tri-?state|\bfloat", re.I)
_LITERALS = (SyntaxKind.IntegerVectorExpression, SyntaxKind.UnbasedUnsizedLiteralExpression)
_SUMMARY = 'final $display("Mismatches: %0d in %0d samples", stats1.errors, stats1.clocks);\n'


def renamed(text: str, old: str, new: str) -> str:
    """The text with one identifier changed."""
    return re.sub(rf"(?<![\w$]){re.escape(old)}(?![\w$])", lambda _: new, text)


def mend_testbench(text: str, instances: Iterable[str], design: Design, told: Told) -> str:
    """A testbench that Icarus compiles, and that connects `instances` by the design's names."""
    source = Source(text)
    for statement in source.find(SyntaxKind.ExpressionStatement):
        if statement.expr.getFirstToken().rawText.startswith("$dump"):
            source.replace(statement, "begin end")
            told("removed waveform dumping, which is slow and can name a signal before it exists")
    for declarator in source.find(SyntaxKind.Declarator):
        value = declarator.initializer and declarator.initializer.expr
        if (
            value
            and len(declarator.dimensions)
            and value.kind == SyntaxKind.ConcatenationExpression
        ):
            source.replace(value, f"'{source.spelling(value)}")
            told("wrote an array's initial value as an assignment pattern")
    for instantiation in source.find(SyntaxKind.HierarchyInstantiation):
        if instantiation.type.valueText in instances:
            for instance in nodes(instantiation.instances):
                _mend_connections(source, nodes(instance.connections), design.ports, told)
    if _floating_values(Source(design.text)):
        _mend_comparisons(source, told)
    return source.text


def with_summary(testbench: str, told: Told) -> str:
    """A VerilogEval testbench that ends by printing its count of mismatches."""
    if "Mismatches:" in testbench or "stats1.clocks" not in testbench:
        return testbench
    source = Source(testbench)
    for module in source.find(SyntaxKind.ModuleDeclaration):
        if module.header.name.valueText == "tb":
            source.insert_at(source.origin(module.endmodule), _SUMMARY)
    told("made the testbench print its count of mismatches")
    return source.text


def without_unstated_floating(reference: str, prompt: str, told: Told) -> str:
    """The reference with x, which matches anything, for each z that the prompt does not ask for."""
    if _STATES_FLOATING.search(prompt) or re.search(r"\binout\b", reference):
        return reference
    source = Source(reference)
    for value in _floating_values(source):
        source.replace(value, re.sub("[zZ]", "x", source.spelling(value)))
        told("let an output be anything where the reference floats and the prompt is silent")
    return source.text


def _floating_values(source: Source) -> list[Any]:
    values = (v for v in source.find(*_LITERALS) if v.parent.kind != SyntaxKind.StandardCaseItem)
    return [value for value in values if _FLOATING.fullmatch("".join(tokens(value)))]


def _mend_comparisons(source: Source, told: Told) -> None:
    """`a === (a ^ b ^ a)` lets an x in `a` match anything, but is false for a z."""
    kinds = (SyntaxKind.CaseEqualityExpression, SyntaxKind.CaseInequalityExpression)
    for comparison in source.find(*kinds):
        left, right = ("".join(tokens(side)) for side in (comparison.left, comparison.right))
        if right.startswith(f"({left}^") and right.endswith(f"^{left})"):
            source.replace(comparison.left, f"~(~{source.spelling(comparison.left)})")
            told("let the testbench accept an output that floats where the reference's does")


def mend_prompt(prompt: str, design: Design, told: Told) -> str:
    """A prompt that asks for the interface that the testbench needs."""
    if not prompt.strip():
        raise Rejected("no_prompt", "its prompt is empty.")
    ports = {port.name: port for port in design.ports}

    def direct(line: re.Match[str]) -> str:
        if line[3] not in ports or ports[line[3]].direction == line[2]:
            return line[0]
        told("corrected a port's direction in the prompt")
        return f"{line[1]}{ports[line[3]].direction} {line[3]}"

    prompt = re.sub(r"(?m)^( *- *)(input|output) +(\w+)", direct, prompt.strip())
    if {design.top, *ports} <= _words(prompt):
        return prompt
    told("added the interface to a prompt that misnames or omits part of it")
    listed = ", ".join(
        f"{port.direction} {f'[{port.width - 1}:0] ' * (port.width > 1)}{port.name}"
        for port in design.ports
    )
    return (
        f"{prompt}\n\nUse exactly these names for the module and its ports: {design.top}({listed})"
    )


def with_parameters(prompt: str, testbench: str, design: Design, told: Told) -> str:
    """A prompt that names each parameter that the testbench sets, as no answer compiles without."""
    bench, source = Source(testbench), Source(design.text)
    omitted = {
        setting.name.valueText
        for instantiation in bench.find(SyntaxKind.HierarchyInstantiation)
        if instantiation.type.valueText == design.top and instantiation.parameters
        for setting in nodes(instantiation.parameters.parameters)
        if setting.kind == SyntaxKind.NamedParamAssignment
    } - _words(prompt)
    declared = [
        source.spelling(declarator)
        for module in source.find(SyntaxKind.ModuleDeclaration)
        if module.header.name.valueText == design.top
        for declarator in source.outermost(SyntaxKind.Declarator, within=module)
        if declarator.name.valueText in omitted
    ]
    if not declared:
        return prompt
    told("added parameters that the testbench sets and the prompt omits")
    return f"{prompt}\n\nDeclare these parameters in {design.top}: {', '.join(declared)}"


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w$]+", text, re.ASCII))


def _mend_connections(
    source: Source, connections: Sequence[Any], ports: Sequence[Port], told: Told
) -> None:
    kinds = {connection.kind for connection in connections}
    if kinds == {SyntaxKind.OrderedPortConnection} and len(connections) <= len(ports):
        for connection, port in zip(connections, ports, strict=False):
            source.replace(connection, f".{port.name}({source.spelling(connection)})")
        told("connected ports by name, since the prompt does not fix their order")
    elif kinds == {SyntaxKind.NamedPortConnection}:
        connected = {connection.name.valueText: connection for connection in connections}
        names = [port.name for port in ports]
        unknown = [name for name in connected if name not in names]
        unused = [name for name in names if name not in connected]
        if len(unknown) == len(unused):
            for old, new in zip(unknown, unused, strict=True):
                signal = source.spelling(connected[old].expr or connected[old]).lstrip(".")
                source.replace(connected[old], f".{new}({signal})")
                told("renamed ports that the testbench and the reference spell differently")
