"""Proves two designs equivalent with yosys and ABC, or finds inputs that tell them apart."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from random import Random

from magnon_verl.core import TaskError, WrongAnswer
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.equiv.interface import Interface, find_interface, width_of
from magnon_verl.volterra.equiv.stimulus import clocked, prologue
from magnon_verl.volterra.synthesis import reading, yosys
from magnon_verl.volterra.tools import YOSYS
from magnon_verl.volterra.verilog import gate, mutate
from magnon_verl.volterra.verilog.design import Design, Rejected

_MITER = Path(__file__).with_name("miter.sv").read_text()
_TO_GATES = (
    "read_verilog -sv -formal miter.sv",
    "hierarchy -top miter",
    "proc -noopt",
    "delete t:$print t:$check",
    "flatten",
    "memory_collect",
    "memory_map",
    "dffunmap",
    # Clocks become plain inputs, so any mix of edges, domains, latches and resets is modelled.
    "clk2fflogic",
    "bmuxmap",
    "demuxmap",
    "setundef -undriven -undef",
    "check -assert",
    "opt_clean",
    # Each bit becomes two, so that x is a value: an unset register is never taken for zero.
    "xprop -assume-def-inputs -required",
    "delete t:$assume t:$check",
    "opt_clean",
    "aigmap",
    "techmap",
    "setundef -zero",
    "aigmap",
    "write_aiger -zinit miter.aig",
)
_MEMORY_MB = 768
_MUTANT_CPU_S = 2.0


@dataclass(frozen=True)
class Outcome:
    """A proof, steps that lead to a difference, or neither."""

    proved: bool = False
    counterexample: Sequence[int] = ()


def prove(reference: Design, answer: Design, interface: Interface, cpu_s: float) -> Outcome:
    """Compare the designs on every sequence of steps, using at most `cpu_s`."""
    if any(port.direction == "inout" for port in interface.ports):
        return Outcome()
    with sandbox.scratch() as folder:
        (folder / "miter.sv").write_text(_miter(interface))
        options = ("--ignore-timing", "--allow-dual-edge-ff")
        commands = [
            *reading(folder, "reference", reference, *options),
            *reading(folder, "answer", answer, *options),
            *_TO_GATES,
        ]
        built = yosys(folder, commands, sandbox.Limits(cpu_s=cpu_s, memory_mb=_MEMORY_MB))
        if not built.ok:
            return Outcome()
        # Starting from the state after the prologue lets induction pair up the registers.
        # The searches refuse a circuit without state, hence the spare flip-flop.
        skip = f"cycle -F {steps}; strash;" if (steps := len(prologue(interface))) else ""
        script = (
            f"read miter.aig; strash; {skip} &get; &scl; &scorr; &fraig -C 1000; &put; "
            "addflop; bmc3 -F 32 -C 1000; write_cex -a found.txt; pdr; write_cex -a found.txt; "
            "print_status"
        )
        searched = sandbox.run(
            [YOSYS.path("yosys-abc"), "-s", "-q", script],
            cwd=folder,
            read=[YOSYS.prefix()],
            limits=sandbox.Limits(cpu_s=max(cpu_s - built.cpu_s, 0.1), memory_mb=_MEMORY_MB),
        )
        if (found := folder / "found.txt").exists():
            return Outcome(counterexample=_replay(found.read_text(), interface))
        return Outcome(proved=searched.ok and "Status = 1 " in searched.output)


def can_prove(reference: Design, interface: Interface, cpu_s: float) -> bool:
    """Whether a proof against this reference would mean anything.

    Simulation can recover from an unknown state where the prover's model stays unknown for ever,
    and there every answer would be proved. So a design that drives nothing must be refuted.
    """
    ports = ", ".join(f"{p.direction} [{p.width - 1}:0] \\{p.name} " for p in interface.ports)
    idle = Design("idle", f"module idle({ports}); endmodule", interface.ports, ("idle",))
    return bool(prove(reference, idle, interface, cpu_s).counterexample)


def proved_equivalent(original: str, changed: str, top: str, cpu_s: float = _MUTANT_CPU_S) -> bool:
    """Whether `changed` is proved to match `original` after reset. False when in doubt."""
    try:
        if not (known := _provable(original, top, cpu_s)):
            return False
        reference, interface = known
        answer = gate.check(changed, top)
        answer.require_ports(reference.ports)
    except (Rejected, TaskError):
        return False
    return prove(reference, answer, interface, cpu_s).proved


def distinct_mutants(reference: Design, solution: str, rng: Random) -> Iterator[WrongAnswer]:
    """Mutants of a solution, without those that are proved to match the reference."""
    interface = find_interface(reference)
    provable = can_prove(reference, interface, _MUTANT_CPU_S)

    def equivalent(text: str) -> bool:
        mutant = replace(reference, text=text)
        return provable and prove(reference, mutant, interface, _MUTANT_CPU_S).proved

    return mutate.mutants(gate.admit(solution, reference.top), rng, equivalent)


@lru_cache(maxsize=8)
def _provable(source: str, top: str, cpu_s: float) -> tuple[Design, Interface] | None:
    design = gate.check(source, top)
    interface = find_interface(design)
    return (design, interface) if can_prove(design, interface, cpu_s) else None


def _miter(interface: Interface) -> str:
    width = width_of(interface.inputs)
    masks = [interface.inputs[clock].mask for clock in interface.clocks] or [0]
    steps = prologue(interface)

    def table(vectors: Sequence[int]) -> str:
        return "{" + ", ".join(f"{width}'h{vector:x}" for vector in reversed(vectors)) + "}"

    def ports(outputs: str) -> str:
        return ", ".join(
            f".\\{name} ({vector}{field.select})"
            for vector, fields in (("driven", interface.inputs), (outputs, interface.outputs))
            for name, field in fields.items()
        )

    return _MITER.format(
        inputs=width,
        outputs=width_of(interface.outputs),
        index_bits=len(masks).bit_length(),
        clock_mask=interface.clock_mask,
        clock_count=len(masks),
        each_clock=table(masks),
        prologue=table([*steps, 0]),
        prologue_steps=len(steps),
        reference_ports=ports("expected"),
        answer_ports=ports("actual"),
    )


def _replay(witness: str, interface: Interface) -> list[int]:
    """The steps in an AIGER witness: a line of initial state, then the inputs of each frame."""
    width = width_of(interface.inputs)
    bits = width + max(len(interface.clocks), 1).bit_length()
    frames = [int(line[:bits][::-1], 2) for line in re.findall(r"(?m)^[01]*", witness)[1:] if line]
    data = [frame % (1 << width) for frame in frames]
    if not interface.clocks:
        return clocked(interface, ((vector, 0) for vector in data))
    indexes = [frame >> width for frame in frames[1::2]]
    return clocked(interface, zip(data[::2], [*indexes, 0], strict=False))
