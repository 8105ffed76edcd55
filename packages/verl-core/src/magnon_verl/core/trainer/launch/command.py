"""Runs a recipe: checks here, training in a child process whose output goes to the log."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from magnon_verl.core.machinery.extras import require_extra
from magnon_verl.core.machinery.folders import scratch
from magnon_verl.core.machinery.pool import usable_cores
from magnon_verl.core.machinery.processes import ProcessTree
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError, MagnonError
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunWriter, Summary
from magnon_verl.core.trainer.launch.preparation import prepare, with_environment
from magnon_verl.core.trainer.launch.run_spec import Outcome, RunSpec
from magnon_verl.core.trainer.launch.steering_checks import stays_stopped

_TICK_S = 0.5


def mock_mode() -> bool | None:
    """`VERL_MOCK`: true only validates, false also logs to W&B, and unset just trains."""
    given = os.environ.get("VERL_MOCK", "").strip().lower()
    modes = {"": None, "true": True, "1": True, "false": False, "0": False}
    if given not in modes:
        raise InputError(f"VERL_MOCK must be true, false or unset, not {given!r}.")
    return modes[given]


def dry_run(recipe: Recipe, directory: Path) -> str:
    """VeRL's validated configuration, as YAML. Nothing is contacted, and nothing is kept."""
    require_extra("train", "Training")
    recipe = with_environment(recipe)
    with scratch() as folder:
        trial = RunWriter(folder / "run")
        run = prepare(recipe, trial, dry_run=True).model_copy(
            update={"directory": RunWriter(directory).path}
        )
        spec = RunSpec(recipe=recipe, run=run, dry_run=True, wandb=mock_mode() is False)
        with (folder / "log").open("ab") as log:
            outcome = _supervise(spec, log, lambda: None)
        if outcome.config is None:
            _raise(outcome, (folder / "log").read_text(errors="replace")[-2000:])
    return outcome.config or ""


def mock(recipe: Recipe, directory: Path) -> str:
    """A dry run that leaves a summary, with the status `dry_run`, for whoever asked for the run."""
    config, run = dry_run(recipe, directory), RunWriter(directory)
    if not run.exists():
        with run.locked(), replacing(run.path / "verl.yaml") as file:
            file.write(config)
            run.summarise(Summary(status="dry_run", max_steps=recipe.training.max_steps))
    return config


def train(
    recipe: Recipe,
    directory: Path,
    *,
    accept_new_versions: bool = False,
    tick: Callable[[], None] = lambda: None,
) -> Summary:
    """Train or resume, calling `tick` twice a second. Raises if the run does not succeed."""
    require_extra("train", "Training")
    recipe, run = with_environment(recipe), RunWriter(directory)
    with run.locked():
        info = prepare(recipe, run, dry_run=False, accept_new_versions=accept_new_versions)
        done = info.resumed_from.step if info.resumed_from else 0
        if done >= recipe.training.max_steps or stays_stopped(recipe, run, done):
            if run.summary().status != "succeeded":
                run.start(info.model_copy(update={"device": run.info().device}), done)
                run.finish("succeeded", model=_final_model(run))
            return run.summary()

        def started() -> bool:
            return run.exists() and run.info().attempt == info.attempt

        spec = RunSpec(recipe=recipe, run=info, wandb=mock_mode() is False)
        try:
            with run.log_file.open("ab") as log:
                outcome = _supervise(spec, log, lambda: tick() if started() else None)
        except (KeyboardInterrupt, SystemExit):
            if started():
                run.finish("cancelled")
            raise
        if outcome.error:
            if started():
                run.finish("failed", outcome.error)
            _raise(outcome, f"The log is {run.log_file}.")
        run.finish("succeeded", model=_final_model(run))
        return run.summary()


def _final_model(run: RunWriter) -> Path | None:
    checkpoints = run.checkpoints()
    return checkpoints[-1].path / "actor" / "huggingface" if checkpoints else None


def _raise(outcome: Outcome, more: str) -> None:
    if outcome.bad_input:
        raise InputError(outcome.error)
    raise MagnonError(f"{outcome.error}\n{more}")


def _supervise(spec: RunSpec, log: BinaryIO, tick: Callable[[], None]) -> Outcome:
    with scratch() as folder:
        (folder / "run_spec.json").write_text(spec.model_dump_json(), encoding="utf-8")
        threads = {"OMP_NUM_THREADS": str(usable_cores())}
        child = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", f"{__package__}.driver", str(folder)],
            # The child ends everything when this pipe closes, however this process dies.
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=threads | dict(os.environ),
            start_new_session=True,
        )
        try:
            while child.poll() is None:
                time.sleep(_TICK_S)
                tick()
            if (folder / "outcome.json").exists():
                return Outcome.model_validate_json((folder / "outcome.json").read_bytes())
        finally:
            _end(child)
    killed = child.returncode == -signal.SIGKILL
    cause = (
        "was killed, perhaps for lack of memory" if killed else f"exited with {child.returncode}"
    )
    return Outcome(error=f"The trainer {cause}.")


def _end(child: "subprocess.Popen[bytes]") -> None:
    assert child.stdin
    child.stdin.close()
    child.kill()
    child.wait()
    while ProcessTree(child.pid).kill_descendants():
        time.sleep(0.05)
