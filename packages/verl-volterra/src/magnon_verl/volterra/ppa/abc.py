"""Runs ABC in the sandbox."""

from collections.abc import Sequence
from pathlib import Path

from magnon_verl.core.native import sandbox
from magnon_verl.volterra.tools import YOSYS


def abc(folder: Path, commands: Sequence[str], limits: sandbox.Limits) -> sandbox.Result:
    """Run commands in `folder`. ABC stops at the first that fails, but still exits with 0."""
    argv = [str(YOSYS.path("yosys-abc")), "-s", "-q", "; ".join(commands)]
    return sandbox.run(argv, cwd=folder, read=[YOSYS.prefix()], limits=limits)
