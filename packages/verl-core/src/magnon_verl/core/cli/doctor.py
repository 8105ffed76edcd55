"""`magnon-verl doctor`."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
from pydantic import JsonValue

from magnon_verl.core.machinery import registry, sandbox
from magnon_verl.core.machinery.extras import EXTRAS, install_command
from magnon_verl.core.machinery.folders import cache_folder, remove_tree
from magnon_verl.core.machinery.listing import plugins
from magnon_verl.core.machinery.options import parse_assignments
from magnon_verl.core.machinery.sandbox.backends import BUBBLEWRAP
from magnon_verl.core.protocol.errors import InfrastructureError, InputError, PluginError
from magnon_verl.core.protocol.reward import NativeTool
from magnon_verl.core.trainer.launch.gpus import compiler_problem

app = typer.Typer()

_Line = tuple[str, str, str]


@app.command()
def doctor(
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=VALUE]...", help="Recipe keys for --train, such as cluster.nodes=2."
        ),
    ] = None,
    install: Annotated[
        bool, typer.Option("--install", help="Download the native tools that are missing.")
    ] = False,
    paths: Annotated[
        bool, typer.Option("--paths", help="Only print the installed tools' `bin` folders.")
    ] = False,
    train: Annotated[
        bool,
        typer.Option("--train", help="Also train a tiny model on this hardware, and check it."),
    ] = False,
    run_dir: Annotated[
        Path | None,
        typer.Option(
            help="A new folder in which --train keeps its files. A cluster's nodes must share it.",
            show_default="a temporary one, kept only on failure",
        ),
    ] = None,
) -> None:
    """Check plugins, native tools, the sandbox and the extras. Exit status 1 if one is broken."""
    if (overrides or run_dir) and not train:
        raise InputError("Recipe keys and --run-dir are for `doctor --train`.")
    if paths:
        for tool in _tools():
            if install or tool.installed():
                print(tool.prefix() / "bin")
        return
    broken = False
    training = _train(parse_assignments(overrides or ()), run_dir) if train else ()
    for state, name, remark in chain(_examine(install), training):
        print(f"{state:<8}{name:<13}{remark}", flush=True)
        broken |= state == "broken"
    raise typer.Exit(1 if broken else 0)


def _examine(install: bool) -> Iterator[_Line]:
    found = list(plugins())
    yield from (("broken", "plugin", plugin.error) for plugin in found if plugin.error)
    yield "ok", "plugins", f"{sum(not plugin.error for plugin in found)} loaded"
    yield "ok", "cache", str(cache_folder())
    for tool in _tools():
        yield _tool_line(tool, install)
    yield _sandbox_line()
    for extra, module in EXTRAS.items():
        if find_spec(module):
            yield "ok", f"[{extra}]", "installed"
        else:
            yield "absent", f"[{extra}]", f"optional: {install_command(extra)}"
    if find_spec(EXTRAS["gpu"]):
        problem = compiler_problem()
        yield "broken" if problem else "ok", "compiler", problem or "Triton can build its kernels"


def _train(overrides: Mapping[str, JsonValue], run_dir: Path | None) -> Iterator[_Line]:
    if not find_spec(EXTRAS["train"]):
        yield "broken", "training", f"needs the `train` extra. Run: {install_command('train')}"
        return
    from magnon_verl.core.trainer.selftest.run import self_test

    folder = _new_folder(run_dir) if run_dir else Path(tempfile.mkdtemp(prefix="magnon-doctor-"))
    keep = run_dir is not None
    try:
        for finding in self_test(folder, overrides):
            keep |= not finding.ok
            yield "ok" if finding.ok else "broken", finding.name, finding.remark
    finally:
        if not keep:
            remove_tree(folder)
    if keep:
        yield "kept", "files", str(folder)


def _new_folder(path: Path) -> Path:
    folder = path.expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--run-dir: cannot create {path}: {error.strerror}.") from None
    if any(folder.iterdir()):
        raise InputError(f"--run-dir: {path} is not empty.")
    return folder


def _tools() -> list[NativeTool]:
    tools: dict[str, NativeTool] = {BUBBLEWRAP.name: BUBBLEWRAP}
    for kind in ("rewards", "envs", "importers"):
        for name in registry.names(kind):
            with suppress(PluginError):
                tools |= {t.name: t for t in getattr(registry.load(kind, name), "tools", ())}
    return list(tools.values())


def _tool_line(tool: NativeTool, install: bool) -> _Line:
    if not (install or tool.installed() or getattr(tool, "setting", "") in os.environ):
        return "absent", tool.name, "installs on first use, or now: magnon-verl doctor --install"
    try:
        tool.prefix()
    except InfrastructureError as error:
        return "broken", tool.name, str(error)
    return "ok", tool.name, tool.version()


def _sandbox_line() -> _Line:
    if not BUBBLEWRAP.installed():
        if sandbox.backends.problem_with("landlock"):
            return "absent", "sandbox", "no Landlock; bubblewrap is tried once it is installed"
        return "ok", "sandbox", "landlock, until bubblewrap is installed"
    try:
        chosen = sandbox.backend()
    except InfrastructureError as error:
        return "broken", "sandbox", str(error)
    return ("warning", "sandbox", "turned off") if chosen == "none" else ("ok", "sandbox", chosen)
