"""Reads a cocotb Makefile by running GNU Make on it in the sandbox."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from magnon_verl.core import InputError
from magnon_verl.core.files import read_text
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.cosim.task import FILE_NAME
from magnon_verl.volterra.mining.checkout import Checkout
from magnon_verl.volterra.mining.parameters import Values
from magnon_verl.volterra.mining.syntax import Unusable
from magnon_verl.volterra.tools import MAKE

INSIDE = Path(__file__).with_name("inside")

_SETTING = re.compile(r"^magnon-verl ([\w.]+)=(.*)$", re.MULTILINE)
_PARAMETER = re.compile(r"(?:^| )(?:-P ?[\w$]+\.|-G)(\w+)=(\S+)")
_NOT_THE_MAKEFILES = re.compile(
    r"MAKE\w*|MFLAGS|(OLD)?PWD|SHLVL|_|\w*PATH|HOME|TMPDIR|LANG|COCOTB_\w+"
)
_SUPPORT_FILES = (".py", ".json", ".hex", ".mem", ".txt", ".csv", ".dat", ".yaml", ".yml")
_MOST_FILE_BYTES = 200_000


@dataclass(frozen=True)
class Suite:
    """The cocotb tests that one Makefile runs."""

    top: str
    modules: tuple[str, ...]
    files: dict[str, str]
    """The tests, with the Python and the data that lie beside them."""
    parameters: Values
    env: dict[str, str]
    plusargs: dict[str, str | bool]
    timescale: str


def cocotb_makefiles(checkout: Checkout) -> list[Path]:
    """The Makefiles that include cocotb's rules."""
    named = (file for file in checkout.files if file.name in ("Makefile", "makefile"))
    return [file for file in named if b"cocotb-config" in file.read_bytes()]


def read_suite(makefile: Path, checkout: Checkout) -> Suite:
    """What a Makefile sets when it is run for Icarus. Raises `Unusable`."""
    settings = _settings(makefile, checkout)
    modules = tuple(settings["modules"].replace(",", " ").split())
    if not settings["top"] or not modules:
        raise Unusable("a Makefile names no tests", "set TOPLEVEL and MODULE")
    files = _files_beside(makefile, checkout)
    for module in modules:
        if f"{module.replace('.', '/')}.py" not in files:
            raise Unusable("a Makefile names no tests", f"{module}.py is not beside it")
    try:
        arguments = " ".join(shlex.split(settings["arguments"]))
    except ValueError:  # a literal such as 1'b0
        arguments = settings["arguments"]
    values = dict(_PARAMETER.findall(arguments))
    env = {key.removeprefix("env."): value for key, value in settings.items() if "." in key}
    plusargs = (word[1:].partition("=") for word in settings["plusargs"].split() if word[0] == "+")
    return Suite(
        top=settings["top"],
        modules=modules,
        files=files,
        parameters={k: int(v) if v.isdecimal() else v for k, v in sorted(values.items())},
        env={key: env[key] for key in sorted(env) if not _NOT_THE_MAKEFILES.fullmatch(key)},
        plusargs={name: value if equals else True for name, equals, value in plusargs},
        timescale=f"{settings['unit']}/{settings['precision']}",
    )


def _settings(makefile: Path, checkout: Checkout) -> dict[str, str]:
    with sandbox.scratch() as folder:
        stand_in = folder / "cocotb-config"
        stand_in.write_text(f"#!/bin/sh\necho {shlex.quote(str(folder))}\n")
        stand_in.chmod(0o755)
        (folder / "Makefile.sim").write_bytes((INSIDE / "Makefile.sim").read_bytes())
        (folder / "Makefile.inc").touch()
        result = sandbox.run(
            [MAKE.path("make"), "-C", makefile.parent, "SIM=icarus", "magnon-verl-settings"],
            cwd=folder,
            read=[MAKE.prefix(), checkout.root],
            env={"PATH": f"{folder}:/usr/bin:/bin"},
        )
    settings = {key: value.strip() for key, value in _SETTING.findall(result.output)}
    if not result.ok or "top" not in settings:
        said = result.exceeded or result.stderr.decode(errors="replace")
        raise Unusable("a Makefile cannot be read", said)
    return settings


def _files_beside(makefile: Path, checkout: Checkout) -> dict[str, str]:
    files = {}
    for file in checkout.files:
        if file.is_relative_to(makefile.parent) and file.suffix in _SUPPORT_FILES:
            name = file.relative_to(makefile.parent).as_posix()
            if re.match(FILE_NAME, name) and file.stat().st_size <= _MOST_FILE_BYTES:
                try:
                    files[name] = read_text(file, lossy=True)
                except InputError as error:
                    raise Unusable("cannot be read", str(error)) from None
    return files
