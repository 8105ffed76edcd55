"""Runs yosys, in the sandbox, on designs that have passed the gate."""

import re
from collections.abc import Sequence
from pathlib import Path

from magnon_verl.core.native import sandbox
from magnon_verl.volterra.tools import YOSYS
from magnon_verl.volterra.verilog.design import Design

_READER = (
    "read_slang -j1 --ignore-assertions --allow-use-before-declare --relax-enum-conversions "
    "--allow-hierarchical-const --allow-merging-ansi-ports --allow-dup-initial-drivers "
    "--unroll-limit 100000"
)


def reading(folder: Path, name: str, design: Design, *options: str) -> list[str]:
    """Write a design to `folder`, and return the commands that load it, flat, as module `name`."""
    text = design.library + design.text
    # Where `always_comb` hides a latch, the reader would make a loop in its place.
    (folder / f"{name}.sv").write_text(re.sub(r"\balways_comb\b", "always @*", text))
    return [
        f"{_READER} {' '.join(options)} --top {design.top} {name}.sv",
        f"rename {design.top} {name}",
    ]


def yosys(folder: Path, commands: Sequence[str], limits: sandbox.Limits) -> sandbox.Result:
    """Run a script in `folder`. Its log is the result's output."""
    (folder / "script.ys").write_text("\n".join(commands) + "\n")
    argv = [str(YOSYS.path("yosys")), "-QT", "-s", "script.ys"]
    return sandbox.run(argv, cwd=folder, read=[YOSYS.prefix()], limits=limits)
