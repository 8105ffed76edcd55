"""Writes a testbench that compares the design with a model of it, under random inputs."""

import re
from dataclasses import replace

from magnon_verl.volterra.equiv.stimulus import literals
from magnon_verl.volterra.verify.rig import template
from magnon_verl.volterra.verify.subject import Subject, declaration, pins
from magnon_verl.volterra.verilog.design import Design, Port

_SUFFIX = "_model"
_PHASE_CYCLES = 40
_MOST_CONSTANTS = 6
_TAKEN = frozenset({"dut", "model", "draw", "other", "check", "cycle", "odds", "tb"})


def model_bench(subject: Subject, model: Design | None = None, cycles: int | None = None) -> str:
    """The testbench with its model, which by default is a copy of the reference."""
    interface, ports = subject.interface, subject.reference.ports
    inputs = [port for port in ports if port.direction == "input"]
    outputs = [port for port in ports if port.direction == "output"]
    special = {*interface.clocks, *interface.resets}
    data = [pin for port in inputs if port.name not in special for pin in pins(port, _own(port))]
    flags = [pin.name for pin in data if pin.width == 1] if interface.clocks else []
    buses = [pin for pin in data if pin.width > 1]
    widest = max((pin.width for pin in buses), default=1)
    written = literals(subject.reference.text)
    constants = [value for value in written if 3 < value < 2**widest][-_MOST_CONSTANTS:]

    drive = [f"{name} = {{$random}} % 16 < odds[{k}];" for k, name in enumerate(flags)]
    drive += [f"{pin.name} = $random;" for pin in data if pin.width == 1 and not flags]
    drive += [f"{pin.name} = draw({buses[k - 1].name});" for k, pin in enumerate(buses)]
    named = {port.name: _own(port) for port in inputs}
    resets = {named[name]: level for name, level in interface.resets.items()}
    drive += [f"{name} = {{$random}} % 128 {'!='[level]}= 0;" for name, level in resets.items()]
    clocks = [named[name] for name in interface.clocks]
    start = [f"{pin.name} = 0;" for pin in data]
    start += [f"{name} = {level};" for name, level in resets.items()]
    start += [f"#5 {name} = 0;" for name in clocks]
    start += [f"repeat (4) #5 {name} = !{name};" for name in clocks if resets]
    chance = "if ($random & 1) " * (len(clocks) > 1)
    pulse = [f"{chance}repeat (2) begin {name} = !{name}; check; end" for name in clocks]
    # An input keeps its odds for a while, so that counters reach their ends and queues fill.
    new_odds = (
        f"for (int k = 0; k < {len(flags)}; k++)\n"
        f"        if (cycle % {_PHASE_CYCLES} == 0) odds[k] = {{$random}} % 3 * 8;"
    )

    def joined(suffix: str) -> str:
        return ", ".join(pin.name for port in outputs for pin in pins(port, _own(port) + suffix))

    def connections(suffix: str) -> str:
        return ", ".join(f".{p.name}({_own(p)}{suffix * (p in outputs)})" for p in ports)

    declarations = [f"logic {declaration(port, _own(port))};" for port in inputs]
    declarations += [f"wire {declaration(p, _own(p) + s)};" for p in outputs for s in ("", _SUFFIX)]
    bench = template("model_bench.sv").substitute(
        top=subject.task.top,
        model=subject.task.top + _SUFFIX,
        declarations="\n  ".join(declarations),
        odds=f"int odds[{len(flags)}];" if flags else "",
        design_ports=connections(""),
        model_ports=connections(_SUFFIX),
        widest=widest,
        draws=12 + len(constants),
        near_constants="\n      ".join(
            f"{case}: draw = {widest}'d{value - 1} + {{$random}} % 3;"
            for case, value in enumerate(constants, 5)
        ),
        random_bits=f"{{{', '.join(['$random'] * -(-widest // 32))}}}",
        outputs=joined(""),
        expected=joined(_SUFFIX),
        start="#5 " + "\n    ".join(start) + "\n    #5;",
        cycles=cycles or (2000 if clocks else 1000),
        new_odds=new_odds if flags else "",
        drive="\n      ".join(drive),
        pulse="\n      ".join(pulse),
    )
    if not buses:
        bench = re.sub(r"(?s)  function.*endfunction\n\n", "", bench)
    bench = re.sub(r"(?m)^ +\n", "", bench)
    return f"{subject.renamed(model or _as_written(subject), _SUFFIX).strip()}\n\n{bench}"


def _as_written(subject: Subject) -> Design:
    """The reference with its layout and comments, where those are all that the gate took away."""
    task = subject.task
    plain = not (task.parameters or subject.shared or "`" in task.reference)
    return replace(subject.reference, text=task.reference) if plain else subject.reference


def _own(port: Port) -> str:
    """The testbench's name for the signal at a port."""
    return f"{port.name}_port" if port.name in _TAKEN else port.name
