"""Compiles a testbench once with many variants of the design, and runs it on one at a time.

Each run is a process of its own, so a testbench carries nothing from one variant to the next.
"""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template

from magnon_verl.core.native import sandbox
from magnon_verl.volterra.tools import ICARUS
from magnon_verl.volterra.verify.subject import Subject, declaration, pins
from magnon_verl.volterra.verify.task import TESTBENCH
from magnon_verl.volterra.verilog import icarus
from magnon_verl.volterra.verilog.design import Design

ALARM = "volterra alarm: "
"""Starts a report on standard error, to which a testbench has no other way to write."""

# Every run loads all that was compiled, so many or large variants go in several groups.
_GROUP_CHARS = 32_000
_GROUP_SIZE = 24
_PRINTED_BYTES = 2**24


@dataclass(frozen=True)
class Variant:
    """A version of the design."""

    design: Design
    description: str
    """For a faulty one, what it does wrong. For a correct one, what sets it apart."""
    two_state: bool = False
    """It takes an input that is x or z for 0, as hardware takes it for something."""
    shows_x: bool = False
    """When its fault first shows, an output is x."""


@dataclass(frozen=True)
class Run:
    """How a simulation ended."""

    alarm: str | None
    """The testbench's first report."""
    result: sandbox.Result


@cache
def template(name: str) -> Template:
    """One of the Verilog files beside this one."""
    return Template(Path(__file__).with_name(name).read_text())


def groups(variants: Sequence[Variant]) -> Iterator[Sequence[Variant]]:
    """The variants in order, in groups that are each worth one compilation."""
    if variants:
        design = variants[0].design
        size = min(_GROUP_SIZE, 1 + _GROUP_CHARS // (len(design.text) + len(design.library)))
        yield from (variants[start : start + size] for start in range(0, len(variants), size))


class Rig:
    """A group of variants behind one module that has the design's name and ports."""

    def __init__(self, subject: Subject, variants: Sequence[Variant]) -> None:
        self.variants = variants
        self._subject = subject
        # A testbench that got past the gate would still have to guess this to look inside.
        self._secret = f"v{secrets.token_hex(8)}"
        copies = [
            subject.renamed(variant.design, f"_{self._secret}_{number}")
            for number, variant in enumerate(variants)
        ]
        self._text = "\n".join([subject.library, *copies, self._switch()])

    def compile(self, folder: Path, testbench: str, cpu_s: float) -> None:
        """Raises `Rejected` or `BudgetExceeded`."""
        sources = {"designs.sv": self._text, "testbench.sv": testbench}
        limits = sandbox.Limits(cpu_s=cpu_s)
        icarus.build(folder, sources, [TESTBENCH], shown=["testbench.sv"], limits=limits)

    def run(self, folder: Path, number: int, cpu_s: float) -> Run:
        """Simulate what was compiled in `folder`, with one variant as the design."""
        argv = [str(ICARUS.path("vvp")), "-n", icarus.PROGRAM, "-none", f"+variant={number}"]
        limits = sandbox.Limits(cpu_s=cpu_s, processes=1, output_bytes=_PRINTED_BYTES)
        result = sandbox.run(argv, cwd=folder, read=[ICARUS.prefix()], limits=limits)
        lines = result.stderr.decode(errors="replace").splitlines()
        alarms = (line.removeprefix(ALARM) for line in lines if line.startswith(ALARM))
        return Run(next(alarms, None), result)

    def _switch(self) -> str:
        subject, interface = self._subject, self._subject.interface
        ports = subject.reference.ports
        # The gate has checked that a testbench gives these the task's values.
        parameters = [
            f"parameter type \\{name} = logic" if is_type else f"parameter \\{name} = 0"
            for name, is_type in subject.parameters.items()
        ]
        return template("switch.sv").substitute(
            top=subject.task.top,
            secret=self._secret,
            parameters=f"#({', '.join(parameters)})" if parameters else "",
            ports=", ".join(f"{p.direction} {declaration(p, _escaped(p.name))}" for p in ports),
            outputs=sum(field.width for field in interface.outputs.values()),
            output_pins=self._outer_pins("output"),
            slots="".join(self._slot(*each) for each in enumerate(self.variants)),
        )

    def _slot(self, number: int, variant: Variant) -> str:
        slot = f"{self._secret}_{number}"
        declarations: list[str] = []
        own: dict[str, list[str]] = {"input": [], "output": []}
        connections = []
        is_array = {port.name: bool(port.bounds) for port in variant.design.ports}
        for place, port in enumerate(self._subject.reference.ports):
            joined = f"{slot}_{place}"
            inner = {f"{joined}_{k}": pin for k, pin in enumerate(pins(port, joined))}
            kind = "reg" if port.direction == "input" else "wire"
            declarations += [f"{kind} [{pin.width - 1}:0] {name};" for name, pin in inner.items()]
            own[port.direction] += inner
            if is_array[port.name]:
                declarations.append(f"wire {declaration(port, joined)};")
                for name, pin in inner.items():
                    ends = (pin.name, name) if port.direction == "input" else (name, pin.name)
                    declarations.append("assign {} = {};".format(*ends))
            else:
                joined = ", ".join(inner)
                joined = f"{{{joined}}}" if len(inner) > 1 else joined
            connections.append(f".{_escaped(port.name)}({joined})")
        return template("slot.sv").substitute(
            secret=self._secret,
            slot=slot,
            number=number,
            module=f"{variant.design.top}_{slot}",
            kind="bit" if variant.two_state else "reg",
            inputs=sum(field.width for field in self._subject.interface.inputs.values()),
            declarations=" ".join(declarations),
            connections=", ".join(connections),
            input_pins=self._outer_pins("input"),
            own_inputs=", ".join(own["input"]),
            own_outputs=", ".join(own["output"]),
        )

    def _outer_pins(self, direction: str) -> str:
        ports = (port for port in self._subject.reference.ports if port.direction == direction)
        return ", ".join(pin.name for port in ports for pin in pins(port, _escaped(port.name)))


def _escaped(name: str) -> str:
    return f"\\{name} "
