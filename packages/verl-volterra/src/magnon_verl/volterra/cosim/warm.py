"""Keeps one Icarus simulator waiting with cocotb imported, and has it fork for each job."""

import json
import re
import shutil
import socket
import subprocess
from functools import cached_property
from pathlib import Path

from magnon_verl.core import BudgetExceeded, InfrastructureError
from magnon_verl.core.native import kernel, meter, sandbox
from magnon_verl.volterra.cosim.job import (
    DESIGN,
    Job,
    Report,
    python_environment,
    python_paths,
    vvp_arguments,
)
from magnon_verl.volterra.tools import ICARUS
from magnon_verl.volterra.verilog import icarus
from magnon_verl.volterra.verilog.design import Rejected

_SET_PER_JOB = ("root:", "out:", "timescale:", "ivlpp:")
# The gate admits none of the system tasks in these.
_UNUSED_MODULES = ("vhdl_sys.vpi", "vhdl_textio.vpi")
_SYSTEM_TASK = re.compile(r"\$(?!(?:un)?signed\()")


def available() -> bool:
    """Only Landlock can keep a forked child from the files of other tasks and answers."""
    return kernel.landlock_abi() > 0


class ForkServer:
    """The simulator never sees a design or a test itself, so every child starts the same."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._process: sandbox.Process | None = None
        self._control: socket.socket | None = None
        self._compiler_settings: list[str] = []

    def run(self, job: Job, wall_s: float | None = None) -> Report:
        """Run a job whose tests are under `root`. Raises `Rejected` or `BudgetExceeded`."""
        if not (self._process and self._process.alive()):
            with meter.unmetered():
                self._start()
        folder = self._root / "job"
        folder.mkdir()
        try:
            report = self._run_in(folder, job, wall_s)
        except BaseException:
            self.close()
            raise
        finally:
            shutil.rmtree(folder)
        if report.outcome == "uncompiled":
            feedback = icarus.explain(report.message, {DESIGN: job.sources[DESIGN]})
            raise Rejected("compile_error", feedback)
        return report

    @cached_property
    def _compiler_folder(self) -> Path:
        return ICARUS.prefix() / "lib" / "ivl"

    def close(self) -> None:
        """End the simulator. The next job starts another."""
        if self._process:
            self._process.kill()
        if self._control:
            self._control.close()
        self._process = self._control = None

    def _run_in(self, folder: Path, job: Job, wall_s: float | None) -> Report:
        assert self._control
        top = job.task.top
        # Loading the system tasks takes a third of the compiler's time.
        needs_tasks = not job.is_netlist or _SYSTEM_TASK.search(job.sources[DESIGN])
        settings = [
            f"root:{top}",
            *(s for s in self._compiler_settings if needs_tasks or not s.startswith("module:")),
            f"out:{icarus.PROGRAM}",
            f"timescale:{job.task.timescale}",
            *(f"defparam:{top}.{name}={value}" for name, value in job.run.parameters.items()),
        ]
        (folder / "settings").write_text("\n".join(settings) + "\n")
        # The text is flat, so the compiler proper can read it with no preprocessor in front.
        text = "".join(f'`line 1 "{name}" 0\n{text}' for name, text in job.sources.items())
        (folder / DESIGN).write_text(text)
        job.link_files(folder)
        base = self._compiler_folder
        order = {
            "folder": str(folder),
            "read": [str(job.tests)],
            "write": [str(path) for path in (folder, *job.writable)],
            "compile": [str(base / "ivl"), "-Csettings", f"-C{base / 'vvp.conf'}", "--", DESIGN],
            "env": job.environment(),
        }
        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb") as stream:
            try:
                with theirs:
                    socket.send_fds(self._control, [b"j"], [theirs.fileno()])
                ours.settimeout(wall_s)
                ours.sendall(json.dumps(order).encode() + b"\n")
                data = stream.read()
                reaped = self._control.recv(1)
            except TimeoutError:
                raise BudgetExceeded("The simulation never ended.", "wall_limit") from None
            except OSError as error:
                raise self._broken() from error
        if not reaped:
            raise self._broken()
        report = Report.decode(data, "The simulator ended before the tests did.")
        if report.outcome == "crashed":
            sandbox.raise_if_killed("The simulator", reaped[0])
        sandbox.raise_if_killed("Icarus's compiler", report.status)
        return report

    def _start(self) -> None:
        self.close()
        self._compiler_settings = self._compiler_settings or _compiler_settings()
        readable = [*python_paths(), ICARUS.prefix()]
        ours, theirs = socket.socketpair()
        self._control = ours
        orders = {
            "control": theirs.fileno(),
            "kernel": kernel.__file__,
            "read": [str(path) for path in readable],
            "preload": [
                line.removeprefix("module:")
                for line in self._compiler_settings
                if line.startswith("module:")
            ],
        }
        with theirs, (self._root / "server.log").open("wb") as log:
            self._process = sandbox.spawn(
                [ICARUS.path("vvp"), *vvp_arguments()],
                cwd=self._root,
                read=[*readable, Path(kernel.__file__)],
                # Symbols are bound once, here, not again in every child.
                env=python_environment()
                | {"MAGNON_VERL_FORK_SERVER": json.dumps(orders), "LD_BIND_NOW": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
            )
        if not ours.recv(1):
            raise self._broken()

    def _broken(self) -> InfrastructureError:
        said = (self._root / "server.log").read_text(errors="replace")[-1000:].strip()
        return InfrastructureError(f"The warm simulator stopped. {said}".strip())


def _compiler_settings() -> list[str]:
    """What the `iverilog` driver would tell its compiler, asked of the driver itself."""
    with sandbox.scratch() as folder:
        (folder / DESIGN).write_text("module empty; endmodule\n")
        result = sandbox.run(
            [*icarus.driver(), "-o", icarus.PROGRAM, DESIGN],
            cwd=folder,
            read=[ICARUS.prefix()],
            env={"IVERILOG_ICONFIG": str(folder / "settings")},
        )
        if not result.ok:
            raise InfrastructureError(f"Icarus cannot compile an empty module: {result.output}")
        lines = (folder / "settings").read_text().splitlines()
    return [
        line
        for line in lines
        if not line.startswith(_SET_PER_JOB) and not line.endswith(_UNUSED_MODULES)
    ]
