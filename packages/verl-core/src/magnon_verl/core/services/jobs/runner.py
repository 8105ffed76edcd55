"""A job's process, run as `python -m ... FOLDER ATTEMPT`, and with `--in-ray-job` on a cluster."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from magnon_verl.core.machinery.folders import scratch
from magnon_verl.core.protocol.errors import MagnonError
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.scoring.connect import ROUTER_VARIABLE
from magnon_verl.core.services.jobs.folder import JobFolder, Result
from magnon_verl.core.services.jobs.ray_jobs import run_as_ray_job
from magnon_verl.core.trainer.launch import command

_POLL_S = 0.2


def main(folder: JobFolder, in_ray_job: bool) -> None:
    """Do the job, and record its result. Without one, the service starts this again."""
    if not folder.recipe_file.is_file():
        sys.exit(f"The cluster cannot see {folder.path}. Its nodes must share the state folder.")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        result = _attempt(folder, in_ray_job)
    except MagnonError as error:
        print(f"error: {error}")
        result = Result(status="failed", error=str(error))
    except Exception as error:
        traceback.print_exc()
        result = Result(status="failed", error=f"{type(error).__name__}: {error}")
    folder.record(result)


def _attempt(folder: JobFolder, in_ray_job: bool) -> Result:
    recipe = Recipe.model_validate_json(folder.recipe_file.read_bytes())
    # The job's addresses were settled when it was accepted. Ray Jobs sets the first for its own.
    cluster = os.environ.pop("RAY_ADDRESS", "auto")
    os.environ.pop(ROUTER_VARIABLE, None)
    if in_ray_job:
        return _train(folder, recipe.model_copy(update={"ray_address": cluster}))
    with _copying_log(folder):
        if not (recipe.ray_address or "").startswith(("http://", "https://")):
            return _train(folder, recipe)
        if command.mock_mode():
            return _train(folder, recipe.model_copy(update={"ray_address": "auto"}))
        return run_as_ray_job(folder, recipe.ray_address or "")


def _train(folder: JobFolder, recipe: Recipe) -> Result:
    if folder.cancel_file.exists():
        return Result(status="cancelled")
    try:
        with scratch() as empty, _cancellable(folder):
            # So that a hub id can never be read as a relative path.
            os.chdir(empty)
            if command.mock_mode():
                print(command.mock(recipe, folder.run.path))
                return Result(status="dry_run")
            command.train(
                recipe, folder.run.path, accept_new_versions=folder.accepts_new_versions()
            )
            return Result(status="succeeded")
    except SystemExit:
        if not folder.cancel_file.exists():
            raise
        return Result(status="cancelled")
    finally:
        os.chdir(folder.path)


@contextmanager
def _cancellable(folder: JobFolder) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_POLL_S):
            if folder.cancel_file.exists():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def _copying_log(folder: JobFolder) -> Iterator[None]:
    """The trainer's log goes into the job's too, so that clients have one to follow."""
    source, done = folder.run.log_file, threading.Event()

    def copy(position: int) -> None:
        last = False
        while not last:
            last = done.wait(_POLL_S)
            with suppress(FileNotFoundError), source.open("rb") as log:
                log.seek(position)
                position += sys.stdout.buffer.write(log.read())

    thread = threading.Thread(target=copy, args=[source.stat().st_size if source.exists() else 0])
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


if __name__ == "__main__":
    main(JobFolder(Path(sys.argv[1]), int(sys.argv[2])), "--in-ray-job" in sys.argv[3:])
