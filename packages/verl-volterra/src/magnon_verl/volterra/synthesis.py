"""Runs Yosys, in the sandbox, on designs that have passed the gate."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from magnon_verl.core import BudgetExceeded
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.netlist import shell
from magnon_verl.volterra.netlist.model import Netlist
from magnon_verl.volterra.tools import YOSYS
from magnon_verl.volterra.verilog import timing
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.floating import HAS_Z
from magnon_verl.volterra.verilog.lower import for_yosys, with_resets_first

_READER = (
    "read_slang -j1 --ignore-assertions --allow-use-before-declare --relax-enum-conversions "
    "--relax-string-conversions --allow-hierarchical-const --allow-merging-ansi-ports "
    "--allow-dup-initial-drivers --allow-genblk-reference --unroll-limit 100000 "
    "-Wnone -Wno-index-oob -Wno-range-oob -Wno-range-width-oob"
)
_COMPLAINT = re.compile(r"^design\.sv:(\d+):\d+: error: (.*?)(?: \(ignore with.*)?$", re.M)
_HIDDEN_RESET = re.compile(r"if-else pattern expected|cannot be matched to any signal")
# The one gate that Yosys writes as an instance of a module of its own.
_BUFFER = re.compile(r"\\\$_TBUF_ .*\n *\.A\((.*)\),\n *\.E\((.*)\),\n *\.Y\((.*)\)\n *\);")
# Made a buffer, a multiplexer keeps its z when those with an x are dropped.
_KEEP_FLOATING = ("opt_clean", "opt_expr -keepdc", "pmuxtree", "opt_clean", "tribuf")
# An x that synthesis is free to drop would otherwise race into a latch as it closes.
_TO_VERILOG = (
    "delete t:$print t:$check",
    "opt_expr -mux_undef -keepdc",
    "opt_clean -purge",
    "rename -hide w:* c:*",
    "write_verilog -noattr netlist.v",
)


def synthesize(design: Design, cpu_s: float) -> Netlist:
    """The design's hardware. Raises `Rejected` if it has none, or `BudgetExceeded`."""
    folder = elaborate(design, ["write_json -noscopeinfo netlist.json"], cpu_s)[0]
    modules = json.loads((folder / "netlist.json").read_bytes())["modules"]
    netlist = Netlist.from_json(modules["design"])
    for name, memory in netlist.memories.items():
        # The reader drops the sign of an address.
        if memory.first < 0:
            raise Rejected("not_synthesizable", f"The memory `{name[:60]}` has negative addresses.")
    return netlist


def as_netlist(design: Design, cpu_s: float, *, zeroed: bool = False) -> Design:
    """The design's hardware as plain Verilog, with no name but those of its ports and parameters.

    With `zeroed`, registers that have no initial value start at 0.
    """
    zeroing = ["setundef -zero -init"] if zeroed else []
    floating = _KEEP_FLOATING if HAS_Z.search(design.library + design.text) else ()
    folder = elaborate(design, [*zeroing, *floating, *_TO_VERILOG], cpu_s)[0]
    body = (folder / "netlist.v").read_text().partition(");\n")[2]
    body = _BUFFER.sub(r"assign \3 = \2 ? \1 : 1'bz;", body)
    names = ", ".join(f"\\{port.name} " for port in design.ports)
    body = "".join(f"parameter \\{name} = {value};\n" for name, value in design.parameters) + body
    ports = tuple(replace(port, signed=False, bounds=None) for port in design.ports)
    return Design(design.top, f"module {design.top}({names});\n{body}", ports, (design.top,))


def elaborate(design: Design, commands: Sequence[str], cpu_s: float) -> tuple[Path, str]:
    """Load a design, flat, as the module `design`, and run commands on it in a warm Yosys.

    Returns the folder with the files that they wrote, good until the next call, and their log.
    """
    timing.require_hardware(design.text)
    running = shell.yosys()
    limits = sandbox.Limits(cpu_s=cpu_s, output_bytes=2**24)
    logs: list[str] = []
    for reader in _readers(running.folder, design, logs):
        result = running.run(["design -reset", *reader, *commands], limits)
        if result.exceeded:
            raise BudgetExceeded("Synthesis used up its budget.", result.exceeded)
        if result.ok:
            return running.folder, result.output
        logs.append(result.output)
    raise Rejected("not_synthesizable", _complaints(logs[0], design))


def _readers(folder: Path, design: Design, logs: Sequence[str]) -> Iterator[list[str]]:
    """Ways to load a design, each for when those before it have left their errors in `logs`."""
    options = ("--ignore-timing", "--allow-dual-edge-ff")
    yield reading(folder, "design", design, *options)
    # Yosys's older reader knows less SystemVerilog, but more ways to write a flip-flop.
    yield [
        "read_verilog -sv -noautowire -noassert -noassume -noblackbox -defer design.sv",
        f"hierarchy -check -top {design.top}",
        "proc",
        "flatten -noscopeinfo",
        "rename -top design",
    ]
    if _HIDDEN_RESET.search(logs[0]):
        text, library = with_resets_first(design.text), with_resets_first(design.library)
        yield reading(folder, "design", replace(design, text=text, library=library), *options)


def reading(folder: Path, name: str, design: Design, *options: str) -> list[str]:
    """Write a design to `folder`, and return the commands that load it, flat, as module `name`."""
    text = for_yosys(design.library) + for_yosys(design.text)
    # Where `always_comb` hides a latch, the reader would make a loop in its place.
    text = re.sub(r"\balways_comb\b", "always @*", text)
    # What a block makes depends on its events, whatever its keyword promises.
    (folder / f"{name}.sv").write_text(re.sub(r"\balways_ff\b", "always", text))
    return [
        f"{_READER} {' '.join(options)} --top {design.top} {name}.sv",
        f"rename {design.top} {name}",
    ]


def yosys(folder: Path, commands: Sequence[str], limits: sandbox.Limits) -> sandbox.Result:
    """Run a script in `folder`, in a Yosys of its own. Its log is the result's output."""
    (folder / "script.ys").write_text("\n".join(commands) + "\n")
    argv = [str(YOSYS.path("yosys")), "-QT", "-s", "script.ys"]
    return sandbox.run(argv, cwd=folder, read=[YOSYS.prefix()], limits=limits)


def _complaints(log: str, design: Design) -> str:
    lines = (design.library + design.text).split("\n")
    found = [
        f"{message[:200]}, in: {lines[int(number) - 1].strip()[:160]}"
        for number, message in _COMPLAINT.findall(log)[:3]
    ]
    return "\n".join(["The design cannot be synthesized.", *found])
