"""Builds a design into a program with Verilator, which pays off for long simulations."""

import fcntl
import hashlib
import platform
from collections.abc import Iterable, Sequence
from pathlib import Path

from cocotb_tools import config

from magnon_verl.core import BudgetExceeded, InfrastructureError
from magnon_verl.core.files import cache_folder
from magnon_verl.core.native import meter, sandbox
from magnon_verl.volterra.cosim import cold
from magnon_verl.volterra.cosim.job import DESIGN, Job, Report
from magnon_verl.volterra.tools import VERILATOR
from magnon_verl.volterra.verilog import icarus
from magnon_verl.volterra.verilog.design import Rejected

_RUNTIME = ("verilated", "verilated_vpi", "verilated_threads", "verilated_timing", "verilated_dpi")
_FLAGS = ("-std=c++20", "-O1", "-w", "-pthread", "-DVM_VPI=1", "-DVM_TIMING=1", "-DVM_TRACE=0")
_OPTIONS = (
    *("--cc", "--vpi", "--public-flat-rw", "--timing", "--prefix", "Vtop", "-Mdir", "."),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "--no-assert", "--quiet"),
    # Verilator has no X. Seeded noise in its place keeps a missing reset from passing by luck.
    *("--x-assign", "unique", "--x-initial", "unique"),
)


def run(job: Job, limits: sandbox.Limits) -> Report:
    """Build and simulate. Raises `Rejected` or `BudgetExceeded`."""
    with meter.unmetered():
        runtime = _runtime()
    with sandbox.scratch() as folder:
        for name, text in job.sources.items():
            (folder / name).write_text(text)
        verilate = [str(VERILATOR.path("verilator_bin")), *_OPTIONS, *job.sources]
        verilate += ["--top-module", job.task.top, "--timescale", job.task.timescale]
        verilate += [f"-G{name}={value}" for name, value in job.run.parameters.items()]
        _build(verilate, job, folder, runtime, limits)
        # One translation unit reads Verilator's headers once.
        parts = [config.share_dir / "lib/verilator/verilator.cpp", *sorted(folder.glob("V*.cpp"))]
        (folder / "all.cpp").write_text(_including([runtime / "runtime.h", *parts]))
        link = [*_compiler(), "all.cpp", str(runtime / "runtime.o"), "-o", "simulator"]
        link += [f"-L{config.libs_dir}", f"-Wl,-rpath,{config.libs_dir}", "-lcocotbvpi_verilator"]
        _build([*link, "-Wl,--allow-shlib-undefined"], job, folder, runtime, limits)
        # In the sandbox, the linker's own change of mode does nothing.
        (folder / "simulator").chmod(0o700)
        seed = job.task.seed % (2**31 - 1) + 1
        argv = [str(folder / "simulator"), "+verilator+rand+reset+2", f"+verilator+seed+{seed}"]
        env = {"COCOTB_TRUST_INERTIAL_WRITES": "1"}
        return cold.simulate(job, argv, folder, VERILATOR.prefix(), limits, env)


def _build(
    argv: Sequence[str], job: Job, folder: Path, runtime: Path, limits: sandbox.Limits
) -> None:
    result = _run_tool(argv, folder, [runtime, config.share_dir, config.libs_dir], limits)
    if result.exceeded:
        raise BudgetExceeded("Compiling the design used up its budget.", result.exceeded)
    if not result.ok:
        # Without their prefix, Verilator's errors read like those of Icarus.
        errors = (line for line in result.output.splitlines() if line.startswith("%Error"))
        said = "\n".join(line.partition(" ")[2] for line in errors)
        raise Rejected("compile_error", icarus.explain(said, {DESIGN: job.sources[DESIGN]}))


def _run_tool(
    argv: Sequence[str], folder: Path, read: Sequence[Path], limits: sandbox.Limits
) -> sandbox.Result:
    prefix = VERILATOR.prefix()
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "VERILATOR_ROOT": str(_home())}
    is_gcc = argv[0] == _compiler()[0]
    return sandbox.run(
        argv, cwd=folder, read=[prefix, *read], env=env, limits=limits, compiler=is_gcc
    )


def _home() -> Path:
    return VERILATOR.prefix() / "share" / "verilator"


def _compiler() -> list[str]:
    include = _home() / "include"
    program = VERILATOR.path(f"{platform.machine()}-conda-linux-gnu-g++")
    return [str(program), *_FLAGS, f"-I{include}", f"-I{include}/vltstd", "-I."]


def _runtime() -> Path:
    """Verilator's library and headers, compiled once for this cache. No design has a part."""
    key = hashlib.sha256(repr((VERILATOR.version(), _FLAGS, _RUNTIME)).encode()).hexdigest()[:10]
    built = cache_folder() / "tools" / f"verilator-runtime-{key}"
    built.parent.mkdir(parents=True, exist_ok=True)
    with built.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            folder = built.with_suffix(".part")
            folder.mkdir(exist_ok=True)
            (folder / "runtime.h").write_text(_including(f"{name}.h" for name in _RUNTIME))
            (folder / "runtime.cpp").write_text(_including(f"{name}.cpp" for name in _RUNTIME))
            for source in ("runtime.h", "runtime.cpp"):
                result = _run_tool([*_compiler(), "-c", source], folder, [], sandbox.Limits(600))
                if not result.ok:
                    said = result.exceeded or result.output[-1000:]
                    raise InfrastructureError(f"Cannot compile Verilator's library: {said}")
            folder.rename(built)
    return built


def _including(files: Iterable[object]) -> str:
    return "".join(f'#include "{file}"\n' for file in files)
