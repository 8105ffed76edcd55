"""Compiles and runs Verilog with Icarus, in the sandbox."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from magnon_verl.core import BudgetExceeded
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.tools import ICARUS
from magnon_verl.volterra.verilog.design import Rejected

PROGRAM = "sim.vvp"
_COMPLAINT = re.compile(r"^(?:\S*/)?([\w.-]+):(\d+):(?:\d+:)?\s*(.*)$", re.MULTILINE)


def driver() -> list[str]:
    """The start of an `iverilog` command. Left alone, it looks where it was first installed."""
    return [str(ICARUS.path("iverilog")), f"-B{ICARUS.prefix() / 'lib' / 'ivl'}", "-g2012"]


def build(
    folder: Path,
    sources: Mapping[str, str],
    tops: Sequence[str],
    *,
    shown: Sequence[str] = (),
    timescale: str = "1ns/1ps",
    options: Sequence[str] = (),
    limits: sandbox.Limits | None = None,
) -> None:
    """Compile `sources` (file name to text, in order) into `PROGRAM` in `folder`.

    Raises `Rejected`, quoting only the files named in `shown`, or `BudgetExceeded`.
    """
    for name, text in sources.items():
        (folder / name).write_text(text)
    (folder / "commands.f").write_text(f"+timescale+{timescale}\n")
    argv = [*driver(), "-o", PROGRAM, "-f", "commands.f", *options]
    argv += [f"-s{top}" for top in tops]
    argv += sources
    result = sandbox.run(argv, cwd=folder, read=[ICARUS.prefix()], limits=limits, compiler=True)
    if result.exceeded:
        raise BudgetExceeded("Compiling the design used up its budget.", result.exceeded)
    if not result.ok:
        raise Rejected("compile_error", explain(result.output, {n: sources[n] for n in shown}))


def explain(output: str, shown: Mapping[str, str]) -> str:
    """A compiler's first complaints, with the lines that they are about if those may be shown."""
    found = []
    for name, number, message in _COMPLAINT.findall(output):
        if "warning" in message[:10].lower():
            continue
        lines = shown.get(name, "").split("\n")
        line = lines[int(number) - 1].strip() if 0 < int(number) <= len(lines) else ""
        message = message.removeprefix("error: ").lstrip(": ")[:200].rstrip(".")
        found.append(f"{message}, in: {line[:160]}" if line else message)
    return "\n".join(list(dict.fromkeys(found))[:3]) or "The simulator cannot compile the design."
