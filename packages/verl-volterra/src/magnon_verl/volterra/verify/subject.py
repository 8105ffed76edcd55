"""The design under test: its reference, and the face that it shows to a testbench."""

from dataclasses import dataclass
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.core import TaskError
from magnon_verl.volterra.equiv.interface import find_interface
from magnon_verl.volterra.verify.task import TESTBENCH, VerifyTask
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Design, Port
from magnon_verl.volterra.verilog.source import Source, nodes

_INTERFACE = (
    SyntaxKind.PortDeclaration,
    SyntaxKind.ParameterDeclarationStatement,
    SyntaxKind.TypedefDeclaration,
    SyntaxKind.PackageImportDeclaration,
    SyntaxKind.FunctionDeclaration,
)


@dataclass(frozen=True)
class Pin:
    """A port, or one element of a port that is an array."""

    name: str
    width: int


class Subject:
    """Raises `Rejected` or `TaskError` for a reference that cannot be tested."""

    def __init__(self, task: VerifyTask) -> None:
        self.task = task
        self.reference = self.design(task.reference)
        directions = {port.direction for port in self.reference.ports}
        if directions != {"input", "output"}:
            raise TaskError(f"`{task.top}` needs an input and an output, and can have no inout.")
        if task.top == TESTBENCH:
            raise TaskError(f"`{TESTBENCH}` is the testbench's name. Give the design another.")
        self.interface = find_interface(self.reference, task.clocks, task.resets)
        source = Source(self.reference.text)
        self.shared = outside_modules(source)
        """Packages and declarations, which all variants have in common."""
        top = next(m for m in _modules(source) if m.header.name.valueText == task.top)
        declared = [source.spelling(each) for each in top.members if each.kind in _INTERFACE]
        self.shell = "\n".join([source.spelling(top.header), *declared, "endmodule\n"])
        """The top module without its logic."""
        self.parameters = _parameters(top)
        """Those that an instance can set, in order, and whether each is a type."""

    @property
    def library(self) -> str:
        """What a testbench may use, apart from the design."""
        return "\n".join([self.reference.library, *self.shared, ""])

    def design(self, source: str) -> Design:
        """A version of the design, with the task's library and parameters. Raises `Rejected`."""
        task = self.task
        return gate.check(source, task.top, library=task.library, parameters=task.parameters)

    def renamed(self, design: Design, suffix: str) -> str:
        """A version's own modules, each with a suffix to its name."""
        source = Source(design.text)
        names = {module.header.name.valueText for module in _modules(source)}
        for member in source.members:
            if member.kind == SyntaxKind.ModuleDeclaration:
                source.replace_token(member.header.name, member.header.name.valueText + suffix)
                if member.blockName:
                    source.replace(member.blockName, "")
            elif source.spelling(member) in self.shared:
                source.replace(member, "")
        for instance in source.find(SyntaxKind.HierarchyInstantiation):
            if instance.type.valueText in names:
                source.replace_token(instance.type, instance.type.valueText + suffix)
        return source.text


def outside_modules(source: Source) -> list[str]:
    """The text of each package, and of all else that is no module."""
    others = (each for each in source.members if each.kind != SyntaxKind.ModuleDeclaration)
    return [source.spelling(each) for each in others]


def pins(port: Port, name: str) -> list[Pin]:
    """The pins of a signal that has a port's shape. An array's first element comes first."""
    if not port.bounds:
        return [Pin(name, port.width)]
    first, last = port.bounds
    indexes = range(first, last + 1) if first <= last else range(first, last - 1, -1)
    return [Pin(f"{name}[{index}]", port.width // len(indexes)) for index in indexes]


def declaration(port: Port, name: str) -> str:
    """What follows `wire` or `input` for a signal that has a port's shape."""
    width = pins(port, name)[0].width
    array = " [{}:{}]".format(*port.bounds) if port.bounds else ""
    return f"{'signed ' * port.signed}{f'[{width - 1}:0] ' * (width > 1)}{name}{array}"


def _modules(source: Source) -> list[Any]:
    return [each for each in source.members if each.kind == SyntaxKind.ModuleDeclaration]


def _parameters(module: Any) -> dict[str, bool]:
    if listed := module.header.parameters:
        declarations = nodes(listed.declarations)
    else:
        kind = SyntaxKind.ParameterDeclarationStatement
        declarations = [member.parameter for member in module.members if member.kind == kind]
    return {
        declarator.name.valueText: declared.kind == SyntaxKind.TypeParameterDeclaration
        for declared in declarations
        if declared.keyword.rawText != "localparam"
        for declarator in nodes(declared.declarators)
    }
