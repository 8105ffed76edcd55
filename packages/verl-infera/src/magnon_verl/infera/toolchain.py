"""Finds the Lean to use, and builds the checker with it, once."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from magnon_verl.core import InfrastructureError
from magnon_verl.core.files import cache_folder
from magnon_verl.core.native import Tool
from magnon_verl.infera.task import LeanLocation

_VERSION = "4.33.0"
LEAN = Tool(
    "lean",
    (f"lean4={_VERSION}=h6c1889d_0", "libjemalloc=5.3.0=h5888daf_1"),
    ("lean", "lake", "leanc"),
)

_SOURCES = Path(__file__).with_name("lean")
_MODULES = ("Gate", "Kernel", "Frontend", "Task", "Answer", "Main")
_LAKEFILES = ("lakefile.toml", "lakefile.lean")
_PASSING_FAULT = re.compile("Killed|signal 9|No space left", re.IGNORECASE)
# What the compiler said, so that each task of a run does not wait to hear it again.
_failed_builds: dict[Path, str] = {}


@dataclass(frozen=True)
class Installation:
    """A toolchain, the checker that was built with it, and a project's compiled modules."""

    prefix: Path
    checker: Path
    libraries: tuple[Path, ...]
    project: Path | None


def install(location: LeanLocation) -> Installation:
    """Find everything, installing and building what is missing."""
    project = location.project.expanduser().resolve() if location.project else None
    if project and not is_project(project):
        raise InfrastructureError(
            f"{project} is not a Lake project: it has no {' or '.join(_LAKEFILES)}.", "bad_project"
        )
    prefix = _prefix(location.toolchain, project)
    try:
        libraries = _libraries(prefix, project) if project else ()
        return Installation(prefix, _checker(prefix), libraries, project)
    except OSError as error:
        raise InfrastructureError(f"Cannot set up Lean: {error}", "missing_tool") from error


def is_project(folder: Path) -> bool:
    """Whether this is the root of a Lake project."""
    return any((folder / name).is_file() for name in _LAKEFILES)


def _prefix(toolchain: Path | None, project: Path | None) -> Path:
    if toolchain:
        prefix = toolchain.expanduser().resolve()
        if not (prefix / "bin" / "lean").is_file():
            raise InfrastructureError(
                f"The toolchain {prefix} has no bin/lean. Give what `lean --print-prefix` prints.",
                "missing_tool",
            )
        return prefix
    if not project or not (project / "lean-toolchain").is_file():
        return LEAN.prefix()
    wanted = (project / "lean-toolchain").read_text("utf-8-sig", errors="replace").strip()
    origin, _, release = wanted.rpartition(":")
    tag = f"v{release}" if release[:1].isdigit() else release
    origin = origin or "leanprover/lean4"
    origin += "-nightly" * (tag.startswith("nightly") and not origin.endswith("-nightly"))
    elan = Path(os.environ.get("ELAN_HOME") or Path.home() / ".elan") / "toolchains"
    for name in (f"{origin}:{tag}", wanted):
        prefix = elan / name.replace("/", "--").replace(":", "---")
        if (prefix / "bin" / "lean").is_file():
            return prefix.resolve()
    if (origin, tag) == ("leanprover/lean4", f"v{_VERSION}"):
        return LEAN.prefix()
    raise InfrastructureError(
        f"{project} needs the toolchain {wanted}, which is not in {elan}. Run `elan toolchain "
        f"install {wanted}`, or set infera.lean.toolchain to the folder that holds its bin/lean.",
        "missing_tool",
    )


def _libraries(prefix: Path, project: Path) -> tuple[Path, ...]:
    # Lake refuses to configure a project that another Lake is configuring.
    with _locked(f"project-{hashlib.sha256(bytes(project)).hexdigest()[:16]}"):
        done = _run(prefix, project, "lake", "env", "printenv", "LEAN_PATH")
    if done.returncode:
        raise InfrastructureError(
            f"`lake env` fails in {project}: {done.stderr.strip()[-1000:]}", "bad_project"
        )
    folders = done.stdout.strip().rpartition("\n")[2].split(os.pathsep)
    return tuple((project / folder).resolve() for folder in folders if folder)


def _checker(prefix: Path) -> Path:
    sources = [_SOURCES / f"Infera{module}.lean" for module in _MODULES]
    # The program finds Lean's shared library by its path, and must match that very build.
    lean = (prefix / "bin" / "lean").stat()
    digest = hashlib.sha256(f"{prefix} {lean.st_size} {lean.st_mtime_ns}".encode())
    for source in sources:
        digest.update(source.read_bytes())
    name = f"checker-{digest.hexdigest()[:16]}"
    program = cache_folder() / "infera" / name
    if not program.exists() and program not in _failed_builds:
        with _locked(name):
            if not program.exists():
                _build(prefix, sources, program)
    if not program.exists():
        raise InfrastructureError(
            f"The proof checker does not build with the Lean at {prefix} (it is known to build "
            f"with {_VERSION}): {_failed_builds[program]}",
            "missing_tool",
        )
    return program


def _build(prefix: Path, sources: list[Path], program: Path) -> None:
    print(f"Building the proof checker for {prefix}", file=sys.stderr, flush=True)
    folder = program.with_suffix(".build")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    modules = [Path(shutil.copy(source, folder)).stem for source in sources]
    steps = [("lean", "-o", f"{name}.olean", "-c", f"{name}.c", f"{name}.lean") for name in modules]
    # Its own code does little, so it is not optimised. Releases differ in how the library is split.
    libraries = prefix / "lib" / "lean"
    shared = [*libraries.glob("libInit_shared.so"), *sorted(libraries.glob("libleanshared*.so"))]
    link = ["-leanshared", *map(str, shared), f"-Wl,-rpath,{libraries}"]
    # Lean's own releases bring an allocator. conda-forge's spends a fifth of its time in glibc's.
    if (allocator := prefix / "lib" / "libjemalloc.so.2").exists():
        link += ["-Wl,--no-as-needed", str(allocator), f"-Wl,-rpath,{allocator.parent}"]
    try:
        for step in [*steps, ("leanc", "-o", "checker", *(f"{name}.c" for name in modules), *link)]:
            done = _run(prefix, folder, *step, modules=folder)
            said = done.stdout + done.stderr
            if done.returncode < 0 or (done.returncode and _PASSING_FAULT.search(said)):
                cause = said[-300:].strip() or f"signal {-done.returncode}"
                raise InfrastructureError(f"Building the proof checker was broken off: {cause}")
            if done.returncode:
                _failed_builds[program] = said[:1200]
                return
        (folder / "checker").replace(program)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _run(
    prefix: Path, cwd: Path, program: str, *arguments: str, modules: Path | None = None
) -> "subprocess.CompletedProcess[str]":
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("LEAN", "LAKE"))}
    path = f"{prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    return subprocess.run(
        [prefix / "bin" / program, *arguments],
        cwd=cwd,
        env=inherited | {"PATH": path} | ({"LEAN_PATH": str(modules)} if modules else {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


@contextmanager
def _locked(name: str) -> Iterator[None]:
    folder = cache_folder() / "infera"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
