"""Finds out which simulations a CVDP harness runs, without Docker."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import yaml
from pydantic import BaseModel, TypeAdapter, ValidationError

from magnon_verl.core import explain
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.cosim.task import FILE_NAME, Run

_RECORDER = Path(__file__).with_name("recorder.py")
_SCRIPT = re.compile(r"/src/([\w./-]+\.py)")
_UNUSED_VARIABLES = ("PYTHONPATH", "HASH")


class Unusable(Exception):
    """Why a problem cannot become a task."""


class Simulation(BaseModel, frozen=True):
    """One call of a cocotb runner."""

    simulator: str
    top: str
    sources: tuple[str, ...]
    defines: tuple[str, ...]
    timescale: str
    run: Run


class _Service(BaseModel):
    command: str | list[str] = ""
    env_file: str | list[str] = []
    environment: dict[str, str | int | bool] | list[str] = []


class _Compose(BaseModel):
    services: dict[str, _Service]


def mounted(harness: Mapping[str, str]) -> dict[str, str]:
    """The files that the harness finds under /src, by their path there."""
    names = (name for name in harness if name.startswith("src/") and re.match(FILE_NAME, name))
    return {name.removeprefix("src/"): harness[name] for name in names}


def simulations(harness: Mapping[str, str]) -> list[Simulation]:
    """What every service simulates. Raises `Unusable` if one checks anything else."""
    try:
        compose = _Compose.model_validate(yaml.safe_load(harness.get("docker-compose.yml", "")))
    except (yaml.YAMLError, ValidationError):
        raise Unusable("its harness has no docker-compose.yml with services") from None
    found: list[Simulation] = []
    for name, service in compose.services.items():
        scripts = _SCRIPT.findall(" ".join(_listed(service.command)))
        variables = _variables(service, harness)
        if variables.get("SIM", "icarus") not in ("icarus", "verilator"):
            raise Unusable(f"it needs the simulator {variables['SIM']}")
        if not scripts or not any("get_runner" in text for text in harness.values()):
            raise Unusable(f"its check `{name}` is not a cocotb simulation")
        found += _record(name, scripts, mounted(harness), variables)
    if not found:
        raise Unusable("its harness has no services")
    return found


def _record(
    service: str, scripts: list[str], files: Mapping[str, str], variables: Mapping[str, str]
) -> list[Simulation]:
    with sandbox.scratch() as folder:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        # `env` sets the harness's variables inside the sandbox, where they cannot affect its start.
        argv = ["/usr/bin/env", *(f"{name}={value}" for name, value in variables.items())]
        result = sandbox.run(
            [*argv, sys.executable, "-P", _RECORDER, ".simulations", *scripts],
            cwd=folder,
            read=[*sandbox.python_paths(), _RECORDER],
            env={"PYTHONHASHSEED": "0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        )
        if not result.ok:
            errors = re.findall(r"\w*(?:Error|Exception)\b.*", result.output) or ["it fails"]
            cause = result.exceeded or errors[-1][:200].replace(f"{folder}/", "")
            raise Unusable(f"its check `{service}` needs more than cocotb ({cause})")
        try:
            found = TypeAdapter(list[Simulation]).validate_json(
                (folder / ".simulations").read_text()
            )
        except (OSError, ValidationError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else "it ends early"
            raise Unusable(f"its check `{service}` cannot be followed ({cause})") from None
    if not found:
        raise Unusable(f"its check `{service}` is not a cocotb simulation")
    for each in found:
        each.run.env.update(variables)
    return found


def _variables(service: _Service, harness: Mapping[str, str]) -> dict[str, str]:
    files = (harness.get(str(PurePosixPath(name)), "") for name in _listed(service.env_file))
    lines = [line for text in files for line in text.splitlines()]
    given = service.environment
    lines += given if isinstance(given, list) else [f"{k}={v}" for k, v in given.items()]
    settings = (re.fullmatch(r"\s*([A-Za-z_]\w*)\s*=([^\0]*?)(\s#.*)?", line) for line in lines)
    found = {each[1]: each[2].strip().strip("\"'") for each in settings if each}
    return {name: value for name, value in found.items() if name not in _UNUSED_VARIABLES}


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value
