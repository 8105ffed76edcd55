"""What one simulation is given, and what it reports."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import find_libpython
from cocotb_tools import config
from pydantic import BaseModel, ValidationError

from magnon_verl.core import InfrastructureError
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.cosim.task import TEST_MODULE, CocotbTask, Run

DESIGN, LIBRARY = "design.sv", "library.sv"
INSIDE = Path(__file__).with_name("inside")
"""The modules that run inside the simulator."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """One run of a task's tests against one design."""

    task: CocotbTask
    run: Run
    sources: Mapping[str, str]
    """Flattened Verilog by file name, in the order of compilation."""
    tests: Path
    """The folder with the test module."""
    purpose: Literal["answer", "reference", "probe"] = "answer"
    """A probe has an empty design, and follows each test until it first looks at it."""
    stop_at_failure: bool = True
    is_netlist: bool = False
    """Whether it is plain Verilog from synthesis, which calls no system task that it hides."""

    @property
    def writable(self) -> list[Path]:
        """With no answer present, the tests may cache their bytecode for the answers to come."""
        return [] if self.purpose == "answer" else [self.tests]

    def environment(self) -> dict[str, str]:
        """The variables that differ from one job to the next."""
        orders = {
            "tests": str(self.tests),
            "modules": self.run.test_modules,
            "env": self.run.env,
            "filter": self.run.test_filter,
            "plusargs": self.run.plusargs,
            "stall_s": self.task.stall_s,
            "probe": self.purpose == "probe",
            "stop_at_failure": self.stop_at_failure,
        }
        return {
            "COCOTB_TOPLEVEL": self.task.top,
            "COCOTB_RANDOM_SEED": str(self.task.seed + self.run.seed),
            "MAGNON_VERL_JOB": json.dumps(orders),
        }

    def link_files(self, folder: Path) -> None:
        """Let the tests open the task's files from their working folder."""
        for name in {name.partition("/")[0] for name in self.task.files} - set(self.sources):
            (folder / name).symlink_to(self.tests / name)


class Failure(BaseModel, frozen=True):
    """A test that failed."""

    test: str
    time_ns: float
    message: str


class Report(BaseModel, frozen=True):
    """How a simulation ended. `message` explains the outcomes other than `finished`."""

    outcome: Literal["finished", "stalled", "uncompiled", "unloadable", "inconclusive", "crashed"]
    message: str = ""
    planned: int = 0
    """The tests that are not marked as skipped."""
    passed: int = 0
    failed: int = 0
    failures: tuple[Failure, ...] = ()
    status: int = 0
    """The compiler's wait status."""

    @classmethod
    def decode(cls, data: bytes, otherwise: str) -> "Report":
        """The report in `data`, or a crash if there is none."""
        try:
            return cls.model_validate_json(data)
        except ValidationError:
            return cls(outcome="crashed", message=otherwise)


@cache
def python_environment() -> dict[str, str]:
    """The variables that make a simulator load this Python, cocotb and the reporter."""
    return {
        "GPI_USERS": f"{_libpython()};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYGPI_USERS": "magnon_verl_reporter:run",
        "PYTHONPATH": str(INSIDE),
        "PYTHONHASHSEED": "0",
        "PYTHONNOUSERSITE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_TEST_MODULES": TEST_MODULE,
        "COCOTB_REWRITE_ASSERTION_FILES": "*/tests-*/*.py",
    }


@cache
def python_paths() -> tuple[Path, ...]:
    """What a simulator must be able to read to do that."""
    return (*sandbox.python_paths(), _libpython(), INSIDE)


def vvp_arguments() -> list[str]:
    """Load cocotb, never stop at a prompt, and dump no waveform."""
    return ["-n", "-m", config.lib_entry("vpi", "icarus"), "sim.vvp", "-none"]


@cache
def _libpython() -> Path:
    if found := find_libpython.find_libpython():
        return Path(found)
    raise InfrastructureError(
        f"cocotb needs the shared library of {sys.executable}, and there is none. Install your "
        "system's libpython package, or use a Python from `uv python install`.",
        "missing_tool",
    )
