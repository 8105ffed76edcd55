"""Finds inputs on which a version of the design differs from the reference, by simulation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from magnon_verl.core import BudgetExceeded, TaskError
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.equiv.interface import width_of
from magnon_verl.volterra.equiv.simulation import difference, trace
from magnon_verl.volterra.equiv.stimulus import literals, prologue, stimulus
from magnon_verl.volterra.verify.rig import ALARM, Rig, Run, Variant, groups, template
from magnon_verl.volterra.verify.subject import Subject, declaration, pins
from magnon_verl.volterra.verilog.design import Rejected

_CYCLES = 500
_REFERENCE_CPU_S = 60
_LEAST_CPU_S = 1.0


@dataclass(frozen=True)
class Difference:
    """The first step at which a variant's outputs are wrong."""

    step: int
    outputs: str
    description: str


class Probe:
    """A seeded stimulus, and what the reference makes of it."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        reference, interface = subject.reference, subject.interface
        rng = Random(subject.task.seed)
        self._steps = stimulus(interface, _CYCLES, literals(reference.text), rng)
        outputs = trace(reference, interface, self._steps, _REFERENCE_CPU_S)
        self._expected = [line.replace("z", "x") for line in outputs]
        self._first = len(prologue(interface))
        if not "".join(self._expected[self._first :]).strip("x"):
            raise TaskError(
                "The reference's outputs are never 0 or 1. Give it a reset or initial values, "
                "or name its `clocks` and `resets` in the task."
            )

    def compare(self, variants: Sequence[Variant]) -> dict[Variant, Difference | None]:
        """How each differs, if it does. Those that do not compile or do not end are left out."""
        with sandbox.scratch() as folder:
            (folder / "steps.hex").write_text("".join(f"{step:x}\n" for step in self._steps))
            (folder / "expected.bin").write_text("\n".join(self._expected) + "\n")
            runs = [run for group in groups(variants) for run in self._runs(folder, group)]
        return {variant: self._difference(run) for variant, run in runs if run.result.ok}

    def _runs(self, folder: Path, group: Sequence[Variant]) -> Iterator[tuple[Variant, Run]]:
        """One variant can keep its whole group from compiling or starting. Halving finds it."""
        reference = Variant(self._subject.reference, "the reference")
        rig = Rig(self._subject, [reference, *group])
        try:
            rig.compile(folder, self._testbench(), _REFERENCE_CPU_S)
            # An idle rig fails the first comparison, at once.
            starts = rig.run(folder, -1, 4 * _LEAST_CPU_S).result.ok
        except (Rejected, BudgetExceeded):
            starts = False
        if not starts:
            for half in (group[: len(group) // 2], group[len(group) // 2 :]) * (len(group) > 1):
                yield from self._runs(folder, half)
            return
        own = rig.run(folder, 0, _REFERENCE_CPU_S)
        if own.alarm or not own.result.ok:
            raise TaskError("The reference behaves differently from one simulation to the next.")
        cpu_s = max(_LEAST_CPU_S, 10 * own.result.cpu_s)
        for number, variant in enumerate(group, 1):
            yield variant, rig.run(folder, number, cpu_s)

    def _difference(self, run: Run) -> Difference | None:
        if run.alarm is None:
            return None
        number, outputs = run.alarm.split()
        step = int(number)
        actual = [*self._expected[:step], outputs]
        said = difference(self._subject.interface, self._steps[: step + 1], self._expected, actual)
        return Difference(step, outputs, said or "")

    def _testbench(self) -> str:
        interface = self._subject.interface
        lines, connections = [], []
        for place, port in enumerate(interface.ports):
            lines.append(f"wire {declaration(port, f'p{place}')};")
            connections.append(f".\\{port.name} (p{place})")
            joined = f"{{{', '.join(pin.name for pin in pins(port, f'p{place}'))}}}"
            if port.direction == "input":
                lines.append(f"assign {joined} = driven{interface.inputs[port.name].select};")
            else:
                lines.append(f"assign seen{interface.outputs[port.name].select} = {joined};")
        lines.append(f"{self._subject.task.top} dut({', '.join(connections)});")
        return template("probe.sv").substitute(
            inputs=width_of(interface.inputs),
            outputs=width_of(interface.outputs),
            steps=len(self._steps),
            first=self._first,
            clocks=f"{interface.clock_mask:x}",
            wiring="\n".join(lines),
            alarm=ALARM,
        )
