"""A cell library: the built-in one, or a Liberty file reduced once to what mapping needs."""

import gzip
import re
import shutil
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from magnon_verl.core import TaskError
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.ppa.abc import abc
from magnon_verl.volterra.ppa.netlist import StorageKind
from magnon_verl.volterra.synthesis import yosys

_HERE = Path(__file__).parent
_LIMITS = sandbox.Limits(cpu_s=120, memory_mb=4096, output_bytes=2**26)
# ABC gives each pin one delay: that with a load of 2.5 times the pin's own capacitance.
_GAIN = 250
_GATE = re.compile(r"^GATE\s+(\S+)\s+(\S+)[^;]*;((?:\s*PIN(?:[ \t]+\S+){8})*)", re.MULTILINE)
_STORAGE_AREA = re.compile(r"Chip area for module '\\(\w+)': ([\d.]+)")


@dataclass(frozen=True)
class Gate:
    """A combinational cell."""

    area: float
    delays: Mapping[str, float]
    """From each input pin to the output. `*` stands for every pin."""


@dataclass(frozen=True)
class Library:
    """Gates in ABC's genlib format, and the area of one bit of each kind of storage."""

    genlib: str
    storage: Mapping[StorageKind, float]
    area_unit: str
    delay_unit: str

    @cached_property
    def gates(self) -> dict[str, Gate]:
        """By name."""
        gates = {}
        for name, area, listed in _GATE.findall(self.genlib):
            pins = [pin.split() for pin in re.split(r"\sPIN\s", f" {listed}")[1:]]
            delays = {pin[0]: max(float(pin[4]), float(pin[6])) for pin in pins}
            gates[name] = Gate(float(area), delays)
        return gates

    @cached_property
    def least_area(self) -> float:
        """That of the smallest gate."""
        return min(gate.area for gate in self.gates.values() if gate.area)

    @cached_property
    def least_delay(self) -> float:
        """That of the fastest gate."""
        return min(delay for gate in self.gates.values() for delay in gate.delays.values() if delay)


def generic() -> Library:
    """The built-in library."""
    genlib = (_HERE / "generic.genlib").read_text()
    storage: dict[StorageKind, float] = {"flop": 6.0, "reset_flop": 7.0, "latch": 4.0}
    return Library(genlib, storage, "NAND2 gates", "inverter delays")


def read_liberty(path: Path, dont_use: Sequence[str]) -> Library:
    """A Liberty file, plain or gzipped, without the cells that match `dont_use`."""
    with sandbox.scratch() as folder:
        _unpack(path, folder / "cells.lib")
        excluded = "".join(f" -X {pattern}" for pattern in dont_use)
        commands = [f"read_lib -G {_GAIN}{excluded} cells.lib", "write_genlib cells.genlib"]
        result = abc(folder, commands, _LIMITS)
        if not result.ok or not (folder / "cells.genlib").exists():
            said = " ".join(result.output.split())[-300:]
            raise TaskError(f"{path} is not a Liberty file of standard cells. ABC says: {said}")
        genlib = (folder / "cells.genlib").read_text(errors="replace")
        library = Library(genlib, _storage_areas(folder, dont_use), "library units", "ps")
    if not any(gate.area and any(gate.delays.values()) for gate in library.gates.values()):
        raise TaskError(f"{path} has no gate with both an area and a table of delays.")
    return library


def _unpack(path: Path, target: Path) -> None:
    try:
        with path.open("rb") as raw, target.open("wb") as plain:
            packed = raw.peek(2).startswith(b"\x1f\x8b")
            shutil.copyfileobj(gzip.GzipFile(fileobj=raw) if packed else raw, plain)
    except (OSError, EOFError, zlib.error) as error:
        raise TaskError(f"The Liberty file {path} cannot be read: {error}") from None


def _storage_areas(folder: Path, dont_use: Sequence[str]) -> dict[StorageKind, float]:
    """Those that the library has. Yosys gives up at the first kind that it lacks."""
    shutil.copy(_HERE / "storage.v", folder)
    excluded = "".join(f" -dont_use {pattern}" for pattern in dont_use)
    kinds: tuple[StorageKind, ...] = ("flop", "reset_flop", "latch")
    commands = ["read_verilog storage.v", "proc", "simplemap"]
    for kind in kinds:
        commands.append(f"dfflibmap{excluded} -liberty cells.lib {kind}")
        commands.append(f"stat -liberty cells.lib {kind}")
    areas = dict(_STORAGE_AREA.findall(yosys(folder, commands, _LIMITS).output))
    return {kind: float(areas[kind]) for kind in kinds if kind in areas}
