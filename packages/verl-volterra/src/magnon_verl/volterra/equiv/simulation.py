"""Simulates one design at a time, so that an answer never shares a process with the reference."""

from collections.abc import Sequence
from pathlib import Path

from magnon_verl.core.native import sandbox
from magnon_verl.volterra.equiv.explain import FRAMES_SHOWN, fault, last_lines, literal
from magnon_verl.volterra.equiv.interface import Interface, width_of
from magnon_verl.volterra.equiv.stimulus import prologue
from magnon_verl.volterra.simulate import simulate
from magnon_verl.volterra.verilog import icarus
from magnon_verl.volterra.verilog.design import Design, Port, Rejected

_HARNESS = Path(__file__).with_name("harness.sv").read_text()
_TRACE = "trace.txt"


def trace(design: Design, interface: Interface, steps: Sequence[int], cpu_s: float) -> list[str]:
    """The output vector after each step, in 0, 1, x and z. Raises `Rejected`, `BudgetExceeded`."""
    harness = _HARNESS.format(
        inputs=width_of(interface.inputs),
        outputs=width_of(interface.outputs),
        steps=len(steps),
        clocks=interface.clock_mask,
        wiring=_wiring(design, interface),
        trace=_TRACE,
    )
    sources = {"harness.sv": harness, "library.sv": design.library, "design.sv": design.text}
    with sandbox.scratch() as folder:
        (folder / "steps.hex").write_text("".join(f"{step:x}\n" for step in steps))
        limits = sandbox.Limits(cpu_s=cpu_s)
        icarus.build(folder, sources, ["volterra_harness"], shown=["design.sv"], limits=limits)
        lines = simulate(folder, _TRACE, cpu_s).split()
    if len(lines) != len(steps):
        raise Rejected("simulator_crash", "The simulation ended before the stimulus did.")
    return lines


def difference(
    interface: Interface, steps: Sequence[int], expected: Sequence[str], actual: Sequence[str]
) -> str | None:
    """The first place where the outputs differ, in words. An expected x matches anything."""
    for step in range(len(prologue(interface)), len(steps)):
        if expected[step] == actual[step]:
            continue
        for field in interface.outputs.values():
            end = len(expected[step]) - field.offset
            wanted, got = (line[step][end - field.width : end] for line in (expected, actual))
            if any(a not in ("x", b) for a, b in zip(wanted, got, strict=True)):
                return fault(field.name, got, wanted) + _history(interface, steps[: step + 1])
    return None


def _wiring(design: Design, interface: Interface) -> str:
    lines, connections = [], []
    bounds = {port.name: port.bounds for port in design.ports}
    for number, port in enumerate(interface.ports):
        lines.append(f"wire [{port.width - 1}:0] p{number};")
        if array := bounds[port.name]:
            lines += _unpacked(f"p{number}", port, *array)
        connections.append(f".\\{port.name} (p{number}{'_array' * bool(array)})")
        if field := interface.inputs.get(port.name):
            strength = "(weak0, weak1)" * (port.direction == "inout")
            lines.append(f"assign {strength} p{number} = driven{field.select};")
        if field := interface.outputs.get(port.name):
            lines.append(f"assign seen{field.select} = p{number};")
    return "\n".join([*lines, f"{design.top} dut ({', '.join(connections)});"])


def _unpacked(vector: str, port: Port, first: int, last: int) -> list[str]:
    """An array joined to a vector as the prover joins them: its first element on top."""
    step = 1 if first >= last else -1
    indexes = range(last, first + step, step)
    width = port.width // len(indexes)
    lines = [f"wire [{width - 1}:0] {vector}_array [{first}:{last}];"]
    for place, index in enumerate(indexes):
        ends = [f"{vector}_array[{index}]", f"{vector}[{place * width}+:{width}]"]
        lines.append("assign {} = {};".format(*ends[:: 1 if port.direction == "input" else -1]))
    return lines


def _history(interface: Interface, steps: Sequence[int]) -> str:
    def values(step: int) -> str:
        return ", ".join(
            f"{name}={literal(f'{(step & field.mask) >> field.offset:0{field.width}b}')}"
            for name, field in interface.inputs.items()
        )

    if not interface.clocks:
        return f" when {values(steps[-1])}." if interface.inputs else "."
    changes = [step for step, before in zip(steps, [-1, *steps], strict=False) if step != before]
    lines = [values(step) for step in changes[-FRAMES_SHOWN:]]
    return f" after {len(changes)} changes of input. The last were:\n" + last_lines(lines)
